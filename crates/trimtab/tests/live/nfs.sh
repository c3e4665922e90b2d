# shellcheck shell=sh
# The guest's side of nfs.rs, after testkit's nfs.sh. It prints NAME=VALUE lines. Its clock counts instructions.
set -e
cd /run
chmod 777 /run /srv/nfs
export XDG_STATE_HOME=/mnt/3/state
link delay 4ms rate 100mbit
for version in 3 4.1 4.2; do nfs_mount $version 1024 128 /mnt/$version; done

# The mean KiB of a mount's READs over the next half second that has some.
read_size() {
    before=$(counts "$1")
    while sleep 0.5; after=$(counts "$1"); [ "${after% *}" = "${before% *}" ]; do :; done
    echo $(((${after#* } - ${before#* }) / (${after% *} - ${before% *}) / 1024))
}
counts() {
    awk -v place="$1" '$1 == "device" { here = $5 == place }
        here && $1 == "bytes:" { bytes = $6 }
        here && ($1 == "READ:" || $1 == "READ_PLUS:") { reads += $2 }
        END { printf "%.0f %.0f\n", reads, bytes }' /proc/self/mountstats
}
status() {
    name=$1
    shift
    code=0
    "$@" 2>"$name.err" || code=$?
    echo "$name=$code $(tr '\n' ' ' <"$name.err")"
}

# Without root there is only mountstats. It still advises, and the next run can take the advice.
nfs_mount 4.1 8 16 /mnt/small
echo 'exec reader read:8 -- /mnt/small/data >/dev/null' >job
status advised setpriv --reuid 65534 --regid 65534 --clear-groups \
    env XDG_STATE_HOME=/run/state trimtab run --only /mnt/small -- sh /run/job
cat >job <<'END'
echo "own=$(grep ' /mnt/small ' /proc/self/mountinfo | tail -n 1)"
echo "own-readahead=$(cat "/sys/class/bdi/$(mountpoint -d /mnt/small)/read_ahead_kb")"
touch relative 2>/dev/null || echo "relative=read-only"
END
cd /mnt/small
XDG_STATE_HOME=/run/state trimtab run -q --only . --rsize remembered --out report -- sh /run/job
cd /run
echo "report=$(find /mnt/small/report -type f | wc -l)"
echo "outside=$(grep ' /mnt/small ' /proc/self/mountinfo)"

# The readers outlive the job's first process, so that their READs show what was restored.
cat >job <<'END'
trap 'exit 7' TERM
for version in 3 4.1 4.2; do reader random:900 -- /mnt/$version/data >/dev/null & done
wait
END
trimtab run --only /mnt/3 --only /mnt/4.1 --only /mnt/4.2 --out out -- sh job 2>tuned.err &
tuned=$!
for version in 3 4.1 4.2; do
    for _ in $(seq 60); do
        size=$(read_size /mnt/$version)
        [ "$size" -gt 64 ] || break
    done
    echo "tuned-$version=$size"
done
sleep 5

link loss 100%
sleep 2
kill -TERM $tuned
status stalled wait $tuned
echo "summary=$(tr -d '\n' <out/summary.json)"
status stalled-path trimtab run --only /mnt/3/unknown -- sh -c 'exit 5'
status stalled-report trimtab run --only /run -- sh -c 'exit 6'

link delay 4ms rate 100mbit
for version in 3 4.1 4.2; do
    read_size /mnt/$version >/dev/null
    echo "restored-$version=$(read_size /mnt/$version)"
    echo "knob-$version=$(cat "$(readahead_knob /mnt/$version)")"
done
