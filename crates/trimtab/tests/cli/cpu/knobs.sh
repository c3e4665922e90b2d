#!/bin/sh
# Runs in a guest of 2 sockets x 2 cores x 2 threads with acpi-cpufreq, in a folder that holds `model`.
set -eu
cpufreq=/sys/devices/system/cpu/cpufreq

await() {
    tries=0
    until "$@"; do
        tries=$((tries + 1))
        test $tries -lt 240 || { echo "gave up on: $*; the limits are $(limits)" >&2; exit 1; }
        sleep 0.5
    done
}
limits() { cat $cpufreq/policy*/scaling_min_freq $cpufreq/policy*/scaling_max_freq | uniq | xargs; }
limits_are() { test "$(limits)" = "$1"; }
mask_is() { grep -qx "Cpus_allowed_list:.$1" "/proc/$(cat job)/status"; }
last_state_is() { test "$(tail -c1 /guest/share/pstates | od -An -tu1)" -eq "$1"; }

"$TRIMTAB" doctor --sysroot / | grep -v limit:

# As on a node that is set up for speed: the minimum has to move too, and in the right order.
for policy in "$cpufreq"/policy*; do
    echo performance >"$policy/scaling_governor"
    echo 2000000 >"$policy/scaling_min_freq"
done
await limits_are "2000000 2400000"

for ending in TERM KILL; do
    rm -f job
    # The job's memory lies on the second socket.
    "$TRIMTAB" run --tune cpu --goal energy --power-model 1,1 --policy static --model model --out out -- \
        sh -c 'taskset -c 4-7 dd if=/dev/zero bs=40M count=1 | sleep 600 &
               sh -c "echo \$\$ >job; while :; do :; done"' &
    supervisor=$!
    await test -s job
    await mask_is 4
    await limits_are 1200000
    await last_state_is 12
    read -r tuner _ <"/proc/$supervisor/task/$supervisor/children" || true
    kill -$ending "$tuner"
    await mask_is 0-7
    await limits_are "2000000 2400000"
    await last_state_is 24
    kill -KILL "$(cat job)"
    wait $supervisor || true
    echo "restored after $ending"
done

"$TRIMTAB" sweep --out real.csv --knobs sockets,smt,freq_mhz --workload \
    "seen=read khz <$cpufreq/policy7/scaling_max_freq; echo \$(nproc) \$khz >>seen" >/dev/null
tail -n +2 real.csv | awk -F, '{ print $3 * 2 * $4, $5 * 1000 }' | cmp - seen
limits_are "2000000 2400000"
echo "swept $(wc -l <seen) settings"
