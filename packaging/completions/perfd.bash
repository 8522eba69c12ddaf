# shellcheck shell=bash
# Completion of perfd for bash.

_perfd() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}

    COMPREPLY=()
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    case $previous in
    --socket | --config | --state-dir) compopt -o default 2>/dev/null ;;
    --events) ;;
    *)
        mapfile -t COMPREPLY < <(compgen -W '--socket --config --events --all --check-config
            --state-dir --doctor --private --help --version' -- "$current")
        ;;
    esac
    return 0
}

complete -F _perfd perfd
