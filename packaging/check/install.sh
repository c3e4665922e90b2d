#!/usr/bin/env bash
# install.sh KIND: inside sandbox.sh, installs trimtab from /var/tmp in one way, and uses it.
set -euo pipefail
[ "$0" = /run/check/install.sh ] || { echo "install.sh changes the system, so only sandbox.sh may run it" >&2 && exit 2; }
cd

# As docs/install.md says.
install_alone() {
    install -m 755 "$1" /usr/local/bin/trimtab
    trimtab man /usr/local/share/man/man1
    mkdir -p /usr/local/share/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
    trimtab completions bash >/usr/local/share/bash-completion/completions/trimtab
    trimtab completions zsh >/usr/local/share/zsh/site-functions/_trimtab
    trimtab completions fish >/usr/local/share/fish/vendor_completions.d/trimtab.fish
}

prefix=/usr/local
case $1 in
deb)
    dpkg --install /var/tmp/dist/*.deb >/dev/null
    prefix=/usr
    ;;
rpm)
    # This system's RPM database is empty, so it can satisfy no dependency.
    rpm --install --nodeps /var/tmp/dist/*.rpm
    prefix=/usr
    ;;
standalone) install_alone /var/tmp/dist/trimtab-*-linux-* ;;
cargo) install_alone /var/tmp/cargo/bin/trimtab ;;
old-glibc)
    install_alone /var/tmp/dist/trimtab-*-linux-*
    patchelf --set-interpreter /var/tmp/glibc/ld-2.28.so --force-rpath --set-rpath /var/tmp/glibc $prefix/bin/trimtab
    # The MPI library is loaded into such a process too, with every symbol looked up at once.
    trimtab trace record --out loaded -- env LD_BIND_NOW=1 LD_DEBUG=files trimtab --version >log 2>&1
    grep -q 'calling init: .*libtrimtab-mpi.so' log
    grep -q 'calling init: /var/tmp/glibc/libc.so.6' log
    grep -q '^trimtab [0-9]' log
    ;;
esac

/run/check/manual.sh $prefix
trimtab trace record --out trace -- mpiexec.mpich -n 2 /var/tmp/pingpong 10 >/dev/null
trimtab trace dump trace | grep -c MPI_Send | grep -x 20 >/dev/null
trimtab demo --lookups 3000 --out demo --json >demo.json
[ -s demo/report.html ]
jq --exit-status --raw-output 'select(.tuned_s and any(.summary.readahead.streams[]; .trials > 0))
    | "The demo tuned its job on a scratch disk."' demo.json
