# shellcheck shell=bash
# What the scripts share. Source it after `set -euo pipefail`; it changes to the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

say() { printf '\n== %s\n' "$*" >&2; }

fail() {
    echo "$0: $*" >&2
    exit 1
}

# configure PRESET [cmake option...]: sets up build/PRESET, with ccache if it is installed.
configure() {
    if command -v ccache >/dev/null; then
        # These let a clone in another folder, and the precompiled header, use the cache.
        export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
        export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
        export CMAKE_CXX_COMPILER_LAUNCHER=ccache
    fi
    cmake --preset "$@" --log-level=WARNING >/dev/null
}

# build PRESET [target...]: the programs land in build/PRESET/bin.
build() {
    local targets=("${@:2}")
    configure "$1"
    cmake --build "build/$1" --parallel "$jobs" --target "${targets[@]:-all}" >&2
}

# From here on TMPDIR is a new folder. However the script ends, the servers and other processes that it started are
# then stopped, and the folder is deleted. It takes the EXIT trap.
clean_up_on_exit() {
    scratch=$(mktemp -d "${TMPDIR:-/tmp}/consoomer-run-XXXXXX")
    # Under root, PostgreSQL runs as another user and must get through.
    chmod 711 "$scratch"
    # Every descendant inherits the mark, also one that has left our process group.
    mark=CONSOOMER_RUN_${scratch##*-}=1
    export TMPDIR=$scratch "${mark?}"
    trap clean_up EXIT
    trap 'exit 130' INT
}

clean_up() {
    trap '' INT TERM
    local folder left
    # PostgreSQL overwrites its environment, and the mark with it.
    for folder in "$scratch"/consoomer-postgres-*; do
        [[ ! -d $folder ]] || scripts/postgres stop "${folder##*-}" || true
    done
    unset "${mark%=*}"
    while mapfile -t left < <(grep -slzxF "$mark" /proc/[0-9]*/environ | cut -d/ -f3) && ((${#left[@]} > 0)); do
        kill -KILL "${left[@]}" 2>/dev/null || true
        sleep 0.1
    done
    rm -rf "$scratch"
}
