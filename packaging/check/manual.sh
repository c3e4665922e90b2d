#!/usr/bin/env bash
# manual.sh PREFIX: checks that man and three shells find and can use what is installed under PREFIX.
set -euo pipefail

HOME=$(mktemp -d)
trap 'rm -rf "$HOME"' EXIT
export PATH=$1/bin:$PATH MANPATH=$1/share/man XDG_DATA_DIRS=$1/share MANWIDTH=200 LC_ALL=C.UTF-8
unset XDG_CONFIG_HOME XDG_DATA_HOME
cd

fail() {
    echo "manual.sh: $*" >&2
    exit 1
}

# Follows --help through every subcommand.
check_pages() {
    local name help page flag inner
    name=$(IFS=- && echo "$*")
    help=$("$@" --help)
    page=$(man --warnings --no-hyphenation "$name" 2>warnings) || fail "there is no page $name"
    [ ! -s warnings ] || fail "$name: $(cat warnings)"
    while read -r flag; do
        [[ $page == *"$flag"* ]] || fail "the page $name lacks $flag"
    done < <(sed -n 's/^  \(-., \|    \)\(--[a-z-]*\).*/\2/p' <<<"$help")
    while read -r inner; do
        [ "$inner" = help ] || check_pages "$@" "$inner"
    done < <(sed -n '/^Commands:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p' <<<"$help")
    echo "$name"
}

bash_completes() {
    bash -c '
        . /usr/share/bash-completion/bash_completion
        _completion_loader trimtab
        read -ra COMP_WORDS <<<"$0"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _trimtab trimtab "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[*]}"' "$1"
}

fish_completes() {
    # shellcheck disable=SC2016 # fish expands it.
    fish -c 'complete --do-complete $argv[1]' "$1" | cut -f1
}

# zsh completes only on a terminal, so the line is typed with a tab, and a function notes its last word.
zsh_completes() {
    cat >.zshrc <<END
fpath=(${XDG_DATA_DIRS@Q}/zsh/{site-functions,vendor-completions} \$fpath)
autoload -U compinit && compinit -u -D
trimtab() { print -r -- \$@[-1] >completed; }
PS1=ready
END
    # shellcheck disable=SC2016 # zsh expands it.
    timeout 120 zsh -fc '
        zmodload zsh/zpty
        zpty shell zsh -di
        zpty -r shell seen "*ready*"
        zpty -w shell "$0"$'\''\t; exit'\''
        zpty -r shell >/dev/null' "$1" || true
    cat completed && rm completed
}

check_pages trimtab >pages
grep -qx trimtab-agent-reload pages || fail "--help was not followed to the subcommands"
for shell in bash fish zsh; do
    # "dem" would have two completions if the hidden demo-job were offered.
    for case in 'dem:demo' 'agent rel:reload' 'run --obs:--observe'; do
        got=$("${shell}_completes" "trimtab ${case%:*}" 2>&1)
        [ "$got" = "${case#*:}" ] || fail "$shell completes 'trimtab ${case%:*}' with '$got'"
    done
done
echo "$(wc -l <pages) man pages load, and bash, fish and zsh complete."
