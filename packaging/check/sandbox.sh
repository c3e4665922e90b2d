#!/usr/bin/env bash
# sandbox.sh FOLDER COMMAND...: runs COMMAND as process 1 of a throw-away copy of this system. It needs root.
# Inside, FOLDER is /var/tmp, these scripts are in /run/check, and the checkout is hidden.
set -euo pipefail
[ $$ = 1 ] || exec unshare --mount --pid --net --uts --ipc --fork --kill-child "$0" "$@"

folder=$(realpath -e "$1")
checkout=$(realpath "$(dirname "$0")/../..")
shift

mount -t tmpfs tmpfs /run
mkdir /run/{upper,work,root}
mount -t overlay -o lowerdir=/,upperdir=/run/upper,workdir=/run/work overlay /run/root
cd /run/root
mount -t proc proc proc
mount --rbind /sys sys
mount --rbind /dev dev
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs tmpfs tmp
mount --bind "$folder" var/tmp
[ ! -d ".$checkout" ] || mount -t tmpfs tmpfs ".$checkout"
cp -r "$checkout/packaging/check" run/check
pivot_root . mnt
umount --lazy /mnt
cd /

# A trimtab that is installed here must not stand in for the one under test.
rm -rf /usr/{,local/}bin/trimtab /etc/trimtab /var/lib/trimtab
# Container images forbid packages to start services and to install manuals.
rm -f /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d/{docker,excludes}*
ip link set lo up
mkdir /run/home
exec env -i HOME=/run/home LANG=C.UTF-8 PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"
