# shellcheck shell=bash
# Nodes that run in the background, each with a directory that holds its `pid` and its `log`.
# Sourced by scripts/kafka and scripts/cluster.

# shellcheck disable=SC2034 # Used by the scripts that source this.
readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/spliceway
readonly START_SECONDS=120

die() {
    echo "scripts/${0##*/}: $*" >&2
    exit 1
}

# Takes the options that the command allows, then the rest of its arguments, and checks the first.
check_option() {
    [[ " $1 " == *" $2 "* ]] || die "unknown option $2; expected one of: $1"
    (($# >= 3)) || die "$2 needs a value"
    case $2 in
    *port | --node-id | --nodes) [[ $3 =~ ^[1-9][0-9]{0,8}$ ]] || die "$2 takes a positive number, not '$3'" ;;
    --set) [[ $3 == ?*=* ]] || die "--set takes KEY=VALUE, not '$3'" ;;
    esac
}

# Takes a node's directory, then the command, which must name that directory.
spawn_node() {
    local node=$1
    shift
    mkdir -p "$node"
    : >"$node/log"
    nohup "$@" </dev/null >>"$node/log" 2>&1 &
    echo $! >"$node/pid"
}

# Prints the node's process id if it runs. Ids are reused, so the command line must match too.
running_pid() {
    local pid
    pid=$(cat "$1/pid" 2>/dev/null) && grep -qsF "$1" "/proc/$pid/cmdline" && echo "$pid"
}

# Takes the words with which a node says that it is ready, then the directories of nodes. They are
# watched together, since one that has failed can keep the others waiting. On failure it shows the
# log, and prints the directory.
await_nodes() {
    local ready=$1 deadline=$((SECONDS + START_SECONDS)) node waiting=1
    shift
    while ((waiting)); do
        waiting=0
        for node in "$@"; do
            grep -qsF "$ready" "$node/log" && continue
            waiting=1
            if ((SECONDS > deadline)) || ! kill -0 "$(<"$node/pid")" 2>/dev/null; then
                tail -n 20 "$node/log" >&2
                echo "$node"
                return 1
            fi
        done
        ((!waiting)) || sleep 0.1
    done
}

# Takes a node's directory, a signal, and the seconds after which it is killed instead.
stop_node() {
    local pid deadline=$((SECONDS + $3))
    pid=$(running_pid "$1") || return 0
    kill "-$2" "$pid"
    # An ending process loses its command line before it lets go of its ports and locks.
    while grep -qsE '^State:\s+[^ZX[:space:]]' "/proc/$pid"/task/*/status; do
        ((SECONDS < deadline)) || kill -KILL "$pid" 2>/dev/null || true
        sleep 0.1
    done
    rm "$1/pid"
}
