#!/usr/bin/env bash
# Checks what dist.sh built, `cargo install` of the last commit, and the crates. Nothing is installed on this system.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d -p /var/tmp)
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
trap 'as_root rm -rf "$work"' EXIT
chmod 755 "$work"

echo "== lintian and rpmlint"
packaging/check/lint.sh target/dist

cp -r target/dist "$work"
mpicc.mpich -o "$work/pingpong" xtask/mpi/pingpong.c
kinds=(deb rpm standalone cargo)
if command -v micromamba >/dev/null; then
    [ -d target/glibc ] || micromamba create --yes --quiet --prefix "$PWD/target/glibc" --channel conda-forge \
        "sysroot_linux-$(uname -m | sed s/x86_//)=2.28"
    cp -a target/glibc/*/sysroot/lib64/. "$work/glibc"
    kinds+=(old-glibc)
else
    echo "== SKIPPED: a run on glibc 2.28, which micromamba would fetch"
fi

echo "== cargo install"
cargo install --quiet --locked --git "file://$PWD" --rev "$(git rev-parse HEAD)" trimtab \
    --root "$work/cargo" --target-dir target

for kind in "${kinds[@]}"; do
    echo "== $kind"
    as_root packaging/check/sandbox.sh "$work" /run/check/install.sh "$kind"
done

echo "== cargo package"
# Cargo unpacks a crate's siblings once for each target folder, and would verify against stale ones ever after.
# So the folder is new, and the link and the variables let it reuse the workspace's builds of other crates.
mkdir -p target/debug "$work/crates"
ln -s "$PWD/target/debug" "$work/crates/debug"
CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 cargo package --locked --allow-dirty --target-dir "$work/crates" \
    --workspace --exclude xtask --exclude testkit --exclude trimtab-pool-bench
echo "== every check passed"
