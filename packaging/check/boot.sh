#!/usr/bin/env bash
# boot.sh CGROUP KNOB: inside sandbox.sh, becomes systemd, with only its journal and D-Bus.
# Its root is the v2 cgroup CGROUP. The machine's sysctls and devices are read-only, but for the file KNOB in /sys.
set -euo pipefail
[ "$0" = /run/check/boot.sh ] || { echo "boot.sh changes the system, so only sandbox.sh may run it" >&2 && exit 2; }

if [ $# = 2 ]; then
    echo $$ >"$1/cgroup.procs"
    exec unshare --cgroup "$0" "$(realpath -e "$2")"
fi

umount --lazy /sys /dev
mount -t sysfs sysfs /sys
mount --bind "$1" "$1"
# trimtab looks here to tell whether /sys is writable. Its links lead to the read-only rest.
mount --bind /sys/class /sys/class
mount -o remount,bind,ro /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --bind -o ro /proc/sys /proc/sys
mount -t tmpfs -o mode=755 tmpfs /dev
for device in null:3 zero:5 full:7 random:8 urandom:9; do
    mknod -m 666 "/dev/${device%:*}" c 1 "${device#*:}"
done
mount --make-rshared /

rm -rf /{usr/lib,lib}/systemd/{system/*.wants,system-generators} /etc/systemd/system/* /etc/fstab
cat >/etc/systemd/system/check.target <<END
[Unit]
Wants=systemd-journald.service dbus.socket dbus.service
After=systemd-journald.service dbus.service
END
exec env container=other /lib/systemd/systemd --unit=check.target
