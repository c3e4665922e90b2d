#!/bin/sh
# Process 1 of the head or of a node: boot.sh FOLDER NAME. All ends when the head's stdin or a daemon does.
set -eu
folder=$1 name=$2
PATH=$PATH:/usr/sbin:/sbin
echo "$name" >/proc/sys/kernel/hostname
mount -t tmpfs -o mode=755 tmpfs /run

if [ "$name" = head ]; then
    # No cgroups are shown, and slurmd must not look for them.
    echo CgroupPlugin=cgroup/v1 >"$folder/layer/etc/slurm/cgroup.conf"
    mount -t overlay -o "lowerdir=$folder/layer/usr:$folder/packages/usr:/usr" overlay /usr
    mount -t overlay -o "lowerdir=$folder/layer/etc:/etc" overlay /etc
    mount -t tmpfs tmpfs /sys/fs/cgroup
    ip link set lo up
    # Names are not resolved on a host that has only 127.0.0.1.
    ip address add 192.0.2.1/32 dev lo
    trap 'exit 1' TERM
    exec 3<&0
    { slurmctld -D -i || kill $$; } &
    for node in node1 node2; do
        { unshare --mount --uts --pid --fork --mount-proc sh "$0" "$folder" $node || kill $$; } &
    done
    cat <&3 >/dev/null &
    wait $!
    exit
fi

mount -t tmpfs tmpfs /dev/shm
mkdir /run/slurmd /run/trimtab /run/trimtab-agent
mount --bind "$folder/$name/agent/journals" /run/trimtab
ln -s "$folder/$name/agent/socket" /run/trimtab-agent/socket
ln -s "$folder/$name/scratch" "$folder/$name/machine" /run
# Slurm's --cpu-freq reaches the made-up machine, and never this one.
cpus=/sys/devices/system/cpu
mkdir /run/cpus
mount --bind $cpus /run/cpus
mount -t tmpfs -o mode=755 tmpfs $cpus
cp -a "$folder/$name/cpus/." $cpus
for real in /run/cpus/*; do
    stand_in=$cpus/${real##*/}
    if [ -d "$stand_in" ]; then
        find "$real" -mindepth 1 -maxdepth 1 ! -name cpufreq -exec ln -s -t "$stand_in" {} +
    elif [ ! -e "$real/cpufreq" ]; then
        ln -s "$real" "$stand_in"
    fi
done
slurmd -D -N "$name" &
wait $!
