#!/usr/bin/env bash
# Builds the standalone binary and the packages into target/dist.
set -euo pipefail
cd "$(dirname "$0")/.."

GLIBC=2.28
# Zig's linker carries the symbol versions of every glibc, so no old system is needed to build on.
TOOLS=(ziglang==0.15.2 cargo-zigbuild==0.24.0)

[ -x target/zig/bin/pip ] || /usr/bin/python3 -m venv target/zig
target/zig/bin/pip install --quiet --only-binary :all: "${TOOLS[@]}"

host=$(rustc --print host-tuple)
# Panic messages would otherwise name the builder's home folder.
PATH=$PWD/target/zig/bin:$PATH CARGO_PROFILE_RELEASE_STRIP=symbols \
    CARGO_ENCODED_RUSTFLAGS=--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo \
    cargo-zigbuild zigbuild --release --locked --package trimtab --target "$host.$GLIBC" --target-dir target
binary=target/$host/release/trimtab

# The MPI library is checked as the binary writes it out.
work=$(mktemp -d -p target)
trap 'rm -rf "$work"' EXIT
"$binary" trace record --out "$work/trace" -- cp "$work/trace/libtrimtab-mpi.so" "$work" 2>"$work/log" ||
    { cat "$work/log" >&2 && exit 1; }
for file in "$binary" "$work/libtrimtab-mpi.so"; do
    needed=$(packaging/glibc.sh "$file")
    printf '%s\n' "$needed" $GLIBC | sort -V -C || { echo "dev: $file needs glibc $needed" >&2 && exit 1; }
done

rm -rf target/dist
install -D -m 755 "$binary" "target/dist/trimtab-$("$binary" --version | cut -d' ' -f2)-linux-$(uname -m)"
install -m 644 -t target/dist LICENSE-MIT LICENSE-APACHE
packaging/notices.sh >target/dist/THIRD-PARTY.txt
packaging/pack.sh "$binary" target/dist/THIRD-PARTY.txt target/dist
(cd target/dist && sha256sum trimtab* | tee SHA256SUMS)
