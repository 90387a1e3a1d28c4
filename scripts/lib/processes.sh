# shellcheck shell=bash
# Starting and finding processes, on Linux and on macOS, which has neither /proc nor setsid.

# marked_processes NAME=VALUE: prints the ids of the processes that were started with this in their environment.
marked_processes() {
    local id command
    if [[ $OSTYPE == darwin* ]]; then
        ps -axEww -o pid= -o command= | while read -r id command; do
            [[ " $command " != *" $1 "* ]] || echo "$id"
        done
    else
        grep -slzxF "$1" /proc/[0-9]*/environ | cut -d/ -f3 || true
    fi
}

# kill_marked NAME=VALUE: kills those processes, and returns when none is left.
kill_marked() {
    local left
    while left=$(marked_processes "$1") && [[ -n $left ]]; do
        # shellcheck disable=SC2086
        kill -KILL $left 2>/dev/null || true
        sleep 0.05
    done
}

# is_running ID: in a container, nothing may reap a process that has ended.
is_running() {
    if [[ $OSTYPE == darwin* ]]; then kill -0 "$1" 2>/dev/null; else [[ -e /proc/$1/exe ]]; fi
}

# start_detached COMMAND...: runs it in the background, where a signal to our process group misses it, and sets $!.
start_detached() {
    if [[ $OSTYPE == darwin* ]]; then
        set -m
        "$@" </dev/null &
        set +m
    else
        setsid "$@" </dev/null &
    fi
}
