# shellcheck shell=bash
# Completion of perfctl for bash. It works with or without the package bash-completion.
# `perfctl __complete [COMMAND]` lists the commands and flags, as NAME;RIVALS;VALUE;CHOICES;HELP.

# Sets the caller's flags, commands and operands, and its choices for each flag that takes a value.
_perfctl_ask() {
    local program=${COMP_WORDS[0]} name value offered

    type -P -- "$program" >/dev/null || program=perfctl
    flags='' choices=()
    while IFS=';' read -r name _ value offered _; do
        case $name in
        -*) flags+=" $name" ;;
        @*) operands=$name ;;
        *) commands+=" $name" ;;
        esac
        [[ $value ]] && choices[$name]=$offered
    done < <(command "$program" __complete "$@" 2>/dev/null)
}

# Any user can choose a process's name, so only plain ones are offered, and none is expanded.
_perfctl_values() {
    case $1 in
    @pids) (cd /proc && compgen -G '[0-9]*') ;;
    @comms) cat /proc/[0-9]*/comm ;;
    @units) grep -hoE '[^/]+\.(service|scope)$' /proc/[0-9]*/cgroup ;;
    *) tr ' ' '\n' <<<"$1" ;;
    esac 2>/dev/null | LC_ALL=C grep -axE '[[:alnum:]_.@+-]+' | sort -u
}

_perfctl() {
    local current=${COMP_WORDS[COMP_CWORD]} command='' option='' word i
    local flags commands='' operands=''
    local -A choices

    COMPREPLY=()
    _perfctl_ask
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $option ]]; then
            # bash splits --by=tag into three words, and --sort wall:p99 into four.
            [[ $word == [=:] || ${COMP_WORDS[i + 1]} == : ]] || option=''
        elif [[ $word =~ ^-[a-z-]+$ && ${choices[$word]+set} ]]; then
            option=$word
        elif [[ $operands == @command && ($word == -- || $word != -*) ]]; then
            [[ $word == -- ]] && ((i++))
            if declare -F _command_offset >/dev/null; then
                _command_offset "$i"
            elif ((i == COMP_CWORD)); then
                mapfile -t COMPREPLY < <(compgen -c -- "$current")
            else
                compopt -o default 2>/dev/null
            fi
            return 0
        elif [[ $word != -* && ! $command ]]; then
            command=$word
            _perfctl_ask "$command"
        fi
    done

    if [[ ($option && ${choices[$option]} == @files) ||
        ($operands == @files && ! $option && $current != -*) ]]; then
        compopt -o default 2>/dev/null
    elif [[ $option ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$(_perfctl_values "${choices[$option]}")" -- \
            "${current#=}")
    elif [[ $current != -* && ! $command ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$current")
    elif [[ $current != -* && $operands == @command ]]; then
        compopt -o default 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
    else
        mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$current")
    fi
}

complete -F _perfctl perfctl
