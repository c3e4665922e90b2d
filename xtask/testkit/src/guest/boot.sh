#!/bin/sh
# Process 1 of a guest: builds the root, runs the job in it and powers off.
set -e
# shellcheck source=/dev/null
. /share/settings

mount9p() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000$3" "$1" "$2"
}

# busybox finds its applets through /proc/self/exe.
/busybox mkdir -p /proc /layers /new
/busybox mount -t proc proc /proc
mount9p host /host ,ro,cache=loose
lower=/host
if [ -n "$PACKAGES" ]; then
    mount9p packages /packages ,ro,cache=loose
    lower=/packages:/host
fi
mount -t tmpfs tmpfs /layers
mkdir /layers/upper /layers/work
mount -t overlay -o "lowerdir=$lower,upperdir=/layers/upper,workdir=/layers/work" overlay /new

mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t tracefs tracefs /new/sys/kernel/tracing
mount -t devtmpfs devtmpfs /new/dev
mkdir -p /new/dev/shm /new/dev/pts /new/usr/lib/modules /new/guest/bin /new/guest/share
mount -t tmpfs tmpfs /new/dev/shm
mount -t devpts devpts /new/dev/pts
mount -t tmpfs -o mode=755 tmpfs /new/run
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr
mount --bind "/host$KERNEL/usr/lib/modules" /new/usr/lib/modules
mount --bind /share /new/guest/share
if [ -n "$WRITABLE" ]; then
    mount9p writable "/new$WRITABLE"
fi
cp /busybox /new/guest/bin/busybox
ip link set lo up

# The job writes to memory: a write to the shared folder costs a round trip to the host.
exec switch_root /new /guest/bin/busybox sh -c '
    setsid /guest/bin/busybox sh /guest/share/start.sh </dev/null >/run/stdout 2>/run/stderr &
    job=$!
    (while sleep 5; do cp /run/stdout /run/stderr /guest/share; done) &
    wait $job
    status=$?
    kill $!
    cp /run/stdout /run/stderr /guest/share
    echo $status >/guest/share/status
    poweroff -fn'
