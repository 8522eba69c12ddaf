# shellcheck shell=bash
# Completion of perfctl for bash. It works with or without the package bash-completion.

_perfctl_options() {
    local process='-p --pid --unit --comm' format='--json --csv'
    local tracing='--events --whole-process --enable-ghc-events --max-overhead --func --usdt'
    local view='--by --tag --metric --sort -n --detail --others --corrected --histogram'

    echo --socket -h --help
    case $1 in
    '') echo --version ;;
    windows) echo "$process --duration $tracing $view --since --until --build $format" ;;
    slow) echo "$process --duration $tracing --tag -n --since --until --build --json" ;;
    top) echo "$process --interval --duration --sort --tag -n --json" ;;
    profile)
        echo "$process --duration --enable-ghc-events --func --usdt -n --interval --event --wall"
        echo --window --slower-than --include --exclude --rts-threads --format -o --output --json
        ;;
    causal) echo "$process --duration --enable-ghc-events --progress --latency --lines -o --output --json" ;;
    trace) echo "$process --duration $tracing --tag -o --output" ;;
    report) echo "$view --html -o --output $format" ;;
    diff) echo --tag --metric --corrected --to --threshold --stat --allow-missing -o --output --json ;;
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
        --metric | --sort | -n | -o | --output | --listen | --socket | --func | --usdt | \
        --since | --until | --interval | --event | --window | --slower-than | --include | \
        --exclude | --progress | --latency | --build | --format | --threshold | --stat) true ;;
    *) false ;;
    esac
}

# Any user can choose a process's name, so only plain ones are offered, and none is expanded.
_perfctl_values() {
    case $1 in
    top--sort) printf '%s\n' cpu rate p50 p99 alloc pid tag ;;
    --format) printf '%s\n' top folded svg speedscope pprof ;;
    --stat) printf '%s\n' mean p50 p99 ;;
    --since | --until) printf '%s\n' today yesterday ;;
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

    [[ $command$option == top--sort ]] && option=top--sort
    if [[ $option == @(-o|--output|--socket) ||
        ($command == @(report|diff) && ! $option && $current != -*) ]]; then
        compopt -o default 2>/dev/null
    elif [[ $option ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$(_perfctl_values "$option")" -- "${current#=}")
    elif [[ $current != -* && ! $command ]]; then
        mapfile -t COMPREPLY < <(compgen -W 'windows threads run attach detach reset ps status
            metrics events doctor slow top profile causal trace report diff' -- "$current")
    elif [[ $current != -* && $command == run ]]; then
        compopt -o default 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
    else
        mapfile -t COMPREPLY < <(compgen -W "$(_perfctl_options "$command")" -- "$current")
    fi
}

complete -F _perfctl perfctl
