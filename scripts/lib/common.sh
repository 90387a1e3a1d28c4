# shellcheck shell=bash
# What the scripts share. Source it after `set -euo pipefail`; it changes to the repository's root.
# scripts/demo also runs on macOS, so this file and those that it sources keep to bash 3.2 and BSD's tools.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh
# shellcheck source=scripts/lib/processes.sh
source scripts/lib/processes.sh

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)}

say() { printf '\n== %s\n' "$*" >&2; }

fail() {
    echo "$0: $*" >&2
    exit 1
}

# For what CMake configures from here on, if it is installed.
use_ccache() {
    if command -v ccache >/dev/null; then
        # These let a clone in another folder, and the precompiled header, use the cache.
        export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
        export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
        export CMAKE_CXX_COMPILER_LAUNCHER=ccache
    fi
}

# configure PRESET [cmake option...]: sets up build/PRESET.
configure() {
    use_ccache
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
    local folder
    # PostgreSQL overwrites its environment, and the mark with it.
    for folder in "$scratch"/consoomer-postgres-*; do
        [[ ! -d $folder ]] || scripts/postgres stop "${folder##*-}" || true
    done
    unset "${mark%=*}"
    kill_marked "$mark"
    rm -rf "$scratch"
}
