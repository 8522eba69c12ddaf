# shellcheck shell=bash
# Completion of perfctl for bash. It works with or without the package bash-completion.

_perfctl_options() {
    local process='-p --pid --unit --comm' format='--json --csv'
    local tracing='--events --whole-process --enable-ghc-events --max-overhead'
    local view='--by --tag --metric --sort -n --detail --others --corrected'

    echo --socket -h --help
    case $1 in
    '') echo --version ;;
    windows) echo "$process --duration $tracing $view $format" ;;
    threads) echo "$process --duration --max-overhead -n $format" ;;
    run) echo "--duration $tracing $view -o --output $format" ;;
    attach) echo "$process $tracing" ;;
    detach | reset) echo "$process" ;;
    ps | status | events | doctor) echo --json ;;
    metrics) echo --listen ;;
    esac
}

_perfctl_takes_value() {
    case $1 in
    -p | --pid | --unit | --comm | --duration | --events | --max-overhead | --by | --tag | \
        --metric | --sort | -n | -o | --output | --listen | --socket) true ;;
    *) false ;;
    esac
}

# Any user can choose a process's name, so only plain ones are offered, and none is expanded.
_perfctl_values() {
    case $1 in
    -p | --pid) (cd /proc && compgen -G '[0-9]*') ;;
    --comm) cat /proc/[0-9]*/comm ;;
    --unit) grep -hoE '[^/]+\.(service|scope)$' /proc/[0-9]*/cgroup ;;
    --by) printf '%s\n' thread label tag ;;
    --metric | --sort) printf '%s\n' wall cpu runqueue blocked gc alloc page-faults ;;
    esac 2>/dev/null | LC_ALL=C grep -axE '[[:alnum:]_.@+-]+' | sort -u
}

_perfctl() {
    local current=${COMP_WORDS[COMP_CWORD]} command='' option='' word i

    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $option ]]; then
            # bash splits --by=tag into three words, and --sort wall:p99 into four.
            [[ $word == [=:] || ${COMP_WORDS[i + 1]} == : ]] || option=''
        elif _perfctl_takes_value "$word"; then
            option=$word
        elif [[ $command == run && ($word == -- || $word != -*) ]]; then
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
        fi
    done

    if [[ $option == @(-o|--output|--socket) ]]; then
        compopt -o default 2>/dev/null
    elif [[ $option ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$(_perfctl_values "$option")" -- "${current#=}")
    elif [[ $current != -* && ! $command ]]; then
        mapfile -t COMPREPLY < <(compgen -W 'windows threads run attach detach reset ps status
            metrics events doctor' -- "$current")
    elif [[ $current != -* && $command == run ]]; then
        compopt -o default 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
    else
        mapfile -t COMPREPLY < <(compgen -W "$(_perfctl_options "$command")" -- "$current")
    fi
}

complete -F _perfctl perfctl
