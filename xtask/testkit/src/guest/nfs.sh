# shellcheck shell=sh
# An NFS server on the guest's loopback. It exports /srv/nfs, whose file `data` is too large for any cache.
# The file is sparse, so version 4.2 may skip its payload: measure speed with 3 or 4.1.
mkdir -p /srv/nfs /run/rpcbind
mount -t tmpfs tmpfs /srv/nfs
truncate -s 16G /srv/nfs/data
echo '_rpc:x:199:65534::/run/rpcbind:/bin/false' >>/etc/passwd
modprobe -a nfsd nfsv3 nfsv4 sch_netem
mount -t nfsd nfsd /proc/fs/nfsd
echo 1048576 >/proc/fs/nfsd/max_block_size
echo 10 >/proc/fs/nfsd/nfsv4gracetime
rpcbind
echo '/srv/nfs 127.0.0.1(rw,fsid=0,no_root_squash,no_subtree_check,insecure)' >/etc/exports
exportfs -a
rpc.mountd
rpc.nfsd 8
tc qdisc add dev lo root netem limit 100000

# link NETEM-OPTIONS...: they apply in each direction.
link() {
    tc qdisc replace dev lo root netem limit 100000 "$@"
}

# nfs_mount VERSION RSIZE-KIB READAHEAD-KIB FOLDER
nfs_mount() {
    mkdir -p "$4"
    if [ "$1" = 3 ]; then source=/srv/nfs; else source=/; fi
    mount -t nfs -o "vers=$1,rsize=$(($2 * 1024)),nolock,nosharecache,nosuid" "127.0.0.1:$source" "$4"
    echo "$3" >"$(readahead_knob "$4")"
}

readahead_knob() {
    echo "/sys/class/bdi/$(mountpoint -d "$1")/read_ahead_kb"
}
