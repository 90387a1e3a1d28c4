# shellcheck shell=bash
# A cross build for macOS on arm64. Nothing of it runs here; the step libcxx runs what Linux can.

# macos_stub PREFIX NAME: a library for the linker alone, which exports what Debian's libNAME.so does.
macos_stub() {
    local symbols
    symbols=$(llvm-nm --dynamic --defined-only "$(g++ -print-file-name="lib$2.so")" |
        awk '$2 == "T" { sub(/@.*/, "", $3); print "_" $3 }' | paste -sd,)
    cat >"$1/lib/lib$2.tbd" <<END
--- !tapi-tbd
tbd-version: 4
targets: [arm64-macos]
install-name: '@rpath/lib$2.dylib'
exports:
  - targets: [arm64-macos]
    symbols: [$symbols]
...
END
}

# Sets up build/macos, and sets $zig to zig's folder.
macos_configure() {
    local prefix=${cross_cache:?}/macos conda=$cross_cache/macos-conda toolchain=$PWD/cmake/toolchains/macos-zig.cmake
    local civetweb
    need_packages g++ cmake ninja-build llvm libpq-dev libmariadb-dev
    zig=$(conda_programs zig-0.15.2 zig=0.15.2)
    PATH=$PATH:$zig/bin
    CONDA_OVERRIDE_OSX=13.3 cross_conda "$conda" osx-arm64 fmt=12.1 libcurl=8 libsqlite=3 openssl=3 spdlog=1.17 yaml-cpp=0.8
    cross_headers "$prefix"
    cross_libraries "$prefix" "$toolchain" librabbitmq prometheus-cpp
    civetweb=$(debian_source civetweb)
    # These two are not built for macOS here. They are Debian's headers and a list of their functions.
    mkdir -p "$prefix/include/postgresql"
    cp /usr/include/postgresql/*.h "$prefix/include/postgresql"
    cp -R /usr/include/mariadb "$prefix/include"
    macos_stub "$prefix" pq
    macos_stub "$prefix" mariadb
    configure_strictly 4.4 macos --toolchain "$toolchain" -DCMAKE_FIND_ROOT_PATH="$prefix;$conda" \
        -DFETCHCONTENT_SOURCE_DIR_CONSOOMER_CIVETWEB="$civetweb" \
        -DCMAKE_PREFIX_PATH=/ -DCMAKE_CXX_COMPILER_LAUNCHER= -DCONSOOMER_BUILD_{LIBPQXX_EXAMPLE,TESTS}=OFF
}

# zig's libc++ is newer than Xcode 16's, and does not know which release of macOS has which function. So this parses
# the sources with the headers of libc++ 18, set up as Apple does.
macos_check_oldest_xcode() {
    local prefix=$cross_cache/libcxx-18
    need_packages clang-19
    cross_conda "$prefix" linux-64 libcxx-devel=18.1.8
    sed -i '/^#define _LIBCPP_HAS_NO_VENDOR_AVAILABILITY_ANNOTATIONS/d' "$prefix/include/c++/v1/__config_site"
    check_syntax macos "$1" clang++-19 --target=arm64-apple-macos13.3 -fexperimental-library -nostdlibinc \
        -isystem "$prefix/include/c++/v1" -idirafter "$zig/lib/zig/libc/include/any-macos-any"
}

step_macos_quick() {
    macos_configure
    macos_check_oldest_xcode consoomer_cli
}

step_macos() {
    macos_configure
    ninja -C build/macos -j "${jobs:?}" -k 0
    llvm-objdump --macho --private-header build/macos/bin/consoomer | grep ARM64
    macos_check_oldest_xcode all
}
