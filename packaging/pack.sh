#!/usr/bin/env bash
# pack.sh [--uncompressed] BINARY NOTICES OUT: makes a .deb and an RPM in the folder OUT.
# NOTICES is the output of notices.sh. PACKAGER names whoever answers for the packages, as "Name <address>".
set -euo pipefail
umask 022

deb_compression=xz rpm_payload=w6.xzdio
if [ "${1:-}" = --uncompressed ]; then
    deb_compression=none rpm_payload=w0.gzdio
    shift
fi
[ $# = 3 ] || { echo "usage: pack.sh [--uncompressed] BINARY NOTICES OUT" >&2 && exit 2; }
mkdir -p "$3"
binary=$(realpath -e "$1") notices=$(realpath -e "$2") out=$(realpath "$3")
cd "$(dirname "$0")/.."

version=$("$binary" --version | cut -d' ' -f2)
# Both formats sort 1.0~rc1 before 1.0.
version=${version//-/\~}
packager=${PACKAGER:-The trimtab authors}
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Scripts become executable, whatever their mode in the checkout.
copy_folder() {
    local file mode
    mkdir -p "$2"
    [ -d "$1" ] || return 0
    while IFS= read -r -d '' file; do
        if cmp -s -n 2 "$1/$file" <(echo '#!'); then mode=755; else mode=644; fi
        install -D -m $mode "$1/$file" "$2/$file"
    done < <(find -L "$1" -type f -printf '%P\0')
}

# lay_out ROOT ZSH_FOLDER: what both packages hold.
lay_out() {
    local root=$1 share=$1/usr/share
    local doc=$share/doc/trimtab
    install -D -m 755 "$binary" "$root/usr/bin/trimtab"
    install -D -m 644 -t "$root/usr/lib/systemd/system" packaging/trimtab-agent.service
    install -D -m 644 -t "$root/etc/trimtab" packaging/agent.toml
    mkdir -p "$root"/{etc/trimtab/trusted-keys,var/lib/trimtab} \
        "$share"/{bash-completion/completions,fish/vendor_completions.d,"zsh/$2"}

    "$binary" man "$share/man/man1"
    gzip -9n "$share"/man/man1/*
    "$binary" completions bash >"$share/bash-completion/completions/trimtab"
    "$binary" completions fish >"$share/fish/vendor_completions.d/trimtab.fish"
    "$binary" completions zsh >"$share/zsh/$2/_trimtab"

    # Laid out as in the checkout, so that the manual's links hold.
    install -D -m 644 -t "$doc" README.md ARCHITECTURE.md
    install -D -m 644 -t "$doc/packaging" packaging/agent.toml packaging/trimtab-agent.service
    copy_folder docs "$doc/docs"
    for folder in slurm grafana; do
        copy_folder "packaging/$folder" "$share/trimtab/$folder"
        ln -s "../../../trimtab/$folder" "$doc/packaging/$folder"
    done
}

deb() {
    local root=$work/deb script depends
    lay_out "$root" vendor-completions
    {
        printf 'trimtab is under the MIT licence or the Apache licence 2.0, at your choice.\n'
        printf 'The latter is in /usr/share/common-licenses/Apache-2.0.\n\n'
        cat LICENSE-MIT
    } >"$root/usr/share/doc/trimtab/copyright"
    install -m 644 "$notices" "$root/usr/share/doc/trimtab/THIRD-PARTY.txt"

    # e2fsprogs and mount make the scratch disk of `trimtab demo`.
    depends="libc6 (>= $(packaging/glibc.sh "$binary")), e2fsprogs, mount"
    [[ $(readelf --dynamic "$binary") != *libgcc_s* ]] || depends+=", libgcc-s1"
    mkdir "$root/DEBIAN"
    cat >"$root/DEBIAN/control" <<END
Package: trimtab
Version: $version-1
Architecture: $(dpkg --print-architecture)
Maintainer: $packager
Installed-Size: $(du -sk --apparent-size "$root" | cut -f1)
Depends: $depends
Section: admin
Priority: optional
Description: self-tuning runtime for Linux compute nodes
$(sed 's/^/ /' packaging/description.txt)
END
    echo /etc/trimtab/agent.toml >"$root/DEBIAN/conffiles"
    for script in postinst prerm postrm; do install -m 755 "packaging/deb/$script.sh" "$root/DEBIAN/$script"; done
    (cd "$root" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)
    dpkg-deb --root-owner-group "-Z$deb_compression" --build "$root" "$out" >/dev/null
}

rpm() {
    local root=$work/rpm
    lay_out "$root" site-functions
    install -D -m 644 -t "$root/usr/share/licenses/trimtab" LICENSE-MIT LICENSE-APACHE
    install -m 644 "$notices" "$root/usr/share/licenses/trimtab/THIRD-PARTY.txt"
    rpmbuild -bb --quiet packaging/rpm/trimtab.spec \
        --define "trimtab_version $version" --define "trimtab_tree $root" \
        --define "trimtab_description %(cat '$PWD/packaging/description.txt')" --define "packager $packager" \
        --define "_topdir $work/rpmbuild" --define "_tmppath $work" --define "_dbpath $work/rpmdb" \
        --define "_rpmdir $out" --define '_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' \
        --define "_binary_payload $rpm_payload" --define '_buildhost localhost' \
        --define 'use_source_date_epoch_as_buildtime 1' --define 'clamp_mtime_to_source_date_epoch 1'
}

deb
rpm
