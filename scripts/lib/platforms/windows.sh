# shellcheck shell=bash
# Windows: a cross build with mingw-w64, whose tests run under Wine against a broker of this system.

windows_prefix=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/consoomer/cross/windows
windows_conda=$windows_prefix-conda
windows_toolchain=cmake/toolchains/mingw-w64.cmake
# Debian's wrapper in PATH would complain that there is no 32-bit Wine.
windows_wine=/usr/lib/wine/wine64
windows_wineserver=/usr/lib/wine/wineserver64

# windows_configure "SOURCE PACKAGE..." [cmake option...]: gets the dependencies, and sets up build/mingw.
windows_configure() {
    local packages launcher
    read -ra packages <<<"$1"
    need_packages g++-mingw-w64-x86-64-posix llvm-14 lld-14 wine64 cmake ninja-build
    cross_headers "$windows_prefix"
    cross_libraries "$windows_prefix" "$windows_toolchain" librabbitmq fmtlib spdlog yaml-cpp "${packages[@]}"
    cross_conda "$windows_conda" win-64 openssl=3 libsqlite
    launcher=$(command -v ccache || true)
    # The static library of rabbitmq-c 0.11 does not pass AMQP_STATIC on.
    cmake -B build/mingw -G Ninja --toolchain "$PWD/$windows_toolchain" --log-level=WARNING \
        -DCMAKE_FIND_ROOT_PATH="$windows_prefix;$windows_conda/Library" -DCMAKE_PREFIX_PATH=/ \
        -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG="-O0 -DAMQP_STATIC" -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" \
        -DCMAKE_CROSSCOMPILING_EMULATOR="$windows_wine" \
        -DCONSOOMER_WITH_POSTGRESQL=OFF "${@:2}" >/dev/null
}

windows_build() {
    ninja -C build/mingw -j "${jobs:?}" -k 0 "$@" >&2
}

# Makes a Wine prefix and starts a broker. However the step ends, both are stopped and deleted.
windows_start_servers() {
    need_packages "${broker_packages[@]:?}"
    clean_up_on_exit
    export WINEPREFIX=$TMPDIR/wine WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe="
    export WINEPATH=$windows_conda/Library/bin LC_ALL=C.UTF-8
    unset DISPLAY WAYLAND_DISPLAY
    trap '"$windows_wineserver" --kill || true; clean_up' EXIT
    mkdir "$WINEPREFIX"
    # The server and Wine's own services outlive each test, and must not hold its output open.
    "$windows_wineserver" --persistent >"$TMPDIR/wine.log" 2>&1
    "$windows_wine" wineboot --init >>"$TMPDIR/wine.log" 2>&1 || fail "Wine did not start: $(<"$TMPDIR/wine.log")"
    CONSOOMER_TEST_BROKER_PORT=$(scripts/broker start)
    export CONSOOMER_TEST_BROKER_PORT
}

# A message goes over TLS to the broker, and through a worker into SQLite.
windows_short_test() {
    timeout 300 "$windows_wine" build/mingw/bin/windows_round_trip.exe \
        "amqps-consoomer://localhost:$((CONSOOMER_TEST_BROKER_PORT + 1))/%2f/windows?queue=windows&ssl_cacert=Z:$(scripts/certificates)/ca.pem"
}

step_windows() {
    windows_configure "prometheus-cpp civetweb" -DCONSOOMER_BUILD_CLI=ON -DCONSOOMER_WITH_PROMETHEUS=ON
    windows_build all
    need_packages curl python3 python3-pika tzdata
    windows_start_servers
    windows_short_test
    TZDIR=/usr/share/zoneinfo ctest --test-dir build/mingw --output-on-failure --no-tests=error \
        --parallel "$((2 * jobs))" --label-exclude million
}

step_windows_quick() {
    windows_configure "" -DCONSOOMER_BUILD_CLI=OFF -DCONSOOMER_WITH_PROMETHEUS=OFF
    windows_build windows_round_trip
    windows_start_servers
    windows_short_test
}
