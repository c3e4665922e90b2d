#!/usr/bin/env bash
# Prints the licences of the crates that are linked into trimtab, which must travel with a binary.
set -euo pipefail
cd "$(dirname "$0")/.."
export LC_ALL=C

host=$(rustc --print host-tuple)
linked=$(cargo tree --locked --package trimtab --edges normal,no-proc-macro --prefix none --format '{p}' | cut -d' ' -f1,2)
crates=$(cargo metadata --locked --format-version 1 --filter-platform "$host" | jq --raw-output --arg linked "$linked" '
    .packages[] | select(.source) | "\(.name) v\(.version)" as $crate | select($crate | IN($linked | split("\n")[]))
    | [$crate, .license // "see below", (.manifest_path | rtrimstr("/Cargo.toml"))] | @tsv')

echo "trimtab includes Rust's standard library (MIT OR Apache-2.0) and these crates."
declare -A first_with
while IFS=$'\t' read -r crate licence folder; do
    printf '\n==== %s: %s\n' "$crate" "$licence"
    while read -r digest file; do
        if [ -n "${first_with[$digest]:-}" ]; then
            printf '\n%s is the same as that of %s.\n' "${file##*/}" "${first_with[$digest]}"
        else
            first_with[$digest]=$crate
            printf '\n---- %s\n\n' "${file##*/}"
            tr -d '\r' <"$file"
        fi
    done < <(find "$folder" -maxdepth 1 -type f -iregex '.*/\(licen[cs]e\|copying\|copyright\|notice\)[^/]*' -print0 |
        sort -z | xargs -0 -r sha256sum)
done <<<"$crates"
