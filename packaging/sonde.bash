# Completion of sonde for bash-completion. Sonde itself knows what fits: see src/cli/cmd/complete.c.
# shellcheck shell=bash

# Readline splits words at = and :, so a command starts at another index among its pieces.
_sonde_complete_command() {
    local before piece=0
    printf -v before %s "${words[@]:0:$1}"
    while [[ $before ]]; do
        before=${before:${#COMP_WORDS[piece++]}}
    done
    _command_offset $piece
}

_sonde() {
    # shellcheck disable=SC2034 # _get_comp_words_by_ref sets them all
    local cur words cword kind number word
    _get_comp_words_by_ref -n =:@ cur words cword
    local typed=${cur#[\"\']}
    local program=${words[0]/#\~\//$HOME/}
    COMPREPLY=()
    {
        read -r kind number || return
        local kept=${typed:0:number}
        case $kind in
        command) _sonde_complete_command $((number + 1)) </dev/null ;;
        files) compopt -o default ;;
        directories) compopt -o dirnames ;;
        programs) mapfile -t COMPREPLY < <(compgen -c -- "$2") ;;
        words)
            # Readline replaces only $2, which is the end of what was typed.
            while IFS=$'\t' read -r word _; do
                word=$kept$word
                COMPREPLY+=("${word:${#typed}-${#2}}")
                [[ $word != *:// ]] || compopt -o nospace
            done
            ;;
        esac
    } < <("$program" complete "${words[@]:1:cword-1}" "$typed" 2>/dev/null)
}

complete -F _sonde sonde
