# pack.sh lays out the files, and defines the macros that begin with trimtab_.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none

Name: trimtab
Version: %{trimtab_version}
Release: 1
Summary: Self-tuning runtime for Linux compute nodes
Group: Applications/System
License: MIT OR Apache-2.0
# The scratch disk of `trimtab demo`.
Requires: e2fsprogs
Requires: util-linux

%description
%{trimtab_description}

%install
cp -a "%{trimtab_tree}/." "%{buildroot}"

%post
# The agent is left off until an operator enables it.
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ "$1" -eq 0 ]; then
    systemctl --no-reload disable trimtab-agent.service >/dev/null 2>&1 || :
    if [ -d /run/systemd/system ]; then
        systemctl stop trimtab-agent.service || :
    fi
    # The last chance to undo what a dead run left.
    /usr/bin/trimtab restore >/dev/null || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -ge 1 ]; then
        systemctl try-restart trimtab-agent.service || :
    fi
fi

%files
%dir /etc/trimtab
%dir /etc/trimtab/trusted-keys
%config(noreplace) /etc/trimtab/agent.toml
/usr/bin/trimtab
/usr/lib/systemd/system/trimtab-agent.service
/usr/share/bash-completion/completions/trimtab
/usr/share/fish/vendor_completions.d/trimtab.fish
/usr/share/zsh/site-functions/_trimtab
/usr/share/trimtab
%doc /usr/share/doc/trimtab
%doc /usr/share/man/man1/*
%license /usr/share/licenses/trimtab
%dir /var/lib/trimtab
