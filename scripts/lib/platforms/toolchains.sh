# shellcheck shell=bash
# The oldest and the newest CMake and GCC, and Clang, as C++20 and C++23. A warning from any of them fails.

toolchain_libraries=("${core_packages[@]:?}" "${messenger_packages[@]:?}" "${mysql_packages[@]:?}" "${cli_packages[@]:?}")

# configure_strictly CMAKE_VERSION FOLDER [cmake option...]: sets up the preset test in build/FOLDER with that CMake.
configure_strictly() {
    local prefix log=build/$2/configure.log
    prefix=$(conda_programs "cmake-$1" "cmake=$1")
    mkdir -p "build/$2"
    use_ccache
    "$prefix/bin/cmake" --preset test -B "build/$2" -Wdev -Wdeprecated --no-warn-unused-cli "${@:3}" >"$log" 2>&1 ||
        fail "$(<"$log")"
    ! grep -A 8 '^CMake.*Warning' "$log" >&2 || fail "CMake $1 warns"
}

# check_syntax FOLDER "TARGET..." [COMPILER...]: parses what these targets in build/FOLDER are made of, and generates no
# code, which saves a third of the time. COMPILER takes the place of the configured one.
check_syntax() {
    local targets
    read -ra targets <<<"$2"
    ninja -C "build/$1" -t commands "${targets[@]}" | grep -E ' -c [^ ]+\.(cpp|cxx)$' |
        sed -E "s/^ccache //; s/ -MD .* -c / -fsyntax-only /; ${3:+s|^[^ ]+( c[+][+] --target=[^ ]+)?|${*:3}|}" |
        xargs --delimiter '\n' --max-procs "${jobs:?}" --max-args 1 sh -c
}

# toolchain_newest_gcc FOLDER STANDARD [cmake option...]: conda-forge's GCC, on Debian's C library and packages.
toolchain_newest_gcc() {
    local prefix system
    prefix=$(conda_programs gcc-16 gxx_impl_linux-64=16)
    system=$(g++ -print-multiarch)
    configure_strictly 4.4 "$1" -DCMAKE_CXX_STANDARD="$2" -DCMAKE_CXX_COMPILER="$prefix/bin/x86_64-conda-linux-gnu-g++" \
        -DCMAKE_CXX_FLAGS="--sysroot=/ -B/usr/lib/$system -idirafter /usr/include/$system" \
        -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath,$prefix/lib,-rpath-link,/usr/lib/$system" \
        -DCMAKE_LIBRARY_ARCHITECTURE="$system" "${@:3}"
}

step_toolchains_quick() {
    need_packages "${toolchain_libraries[@]}"
    local product=(-DCONSOOMER_BUILD_EXAMPLES=OFF -DCONSOOMER_BUILD_TESTS=OFF)
    configure_strictly 3.24 cmake-oldest "${product[@]}"
    toolchain_newest_gcc gcc-newest-syntax 23 "${product[@]}"
    check_syntax gcc-newest-syntax consoomer_cli
}

# CI has GCC 12 and Clang as C++20, and the step libcxx has Clang as C++23.
step_toolchains() {
    need_packages "${test_packages[@]:?}"
    say "GCC 16 as C++23 with CMake 4: the libraries and the program, optimised, since some warnings come only then"
    toolchain_newest_gcc gcc-newest 23 -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 \
        -DCONSOOMER_BUILD_{EXAMPLES,TESTS}=OFF
    ninja -C build/gcc-newest -j "${jobs:?}" -k 0
    build/gcc-newest/bin/consoomer --version

    say "GCC 16 as C++20 with CMake 4: the syntax of everything, tests and examples included"
    toolchain_newest_gcc gcc-newest-20 20 -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
    check_syntax gcc-newest-20 all

    say "GCC 12 as C++23 with CMake 3.24: the syntax of the libraries and the program"
    configure_strictly 3.24 gcc-oldest-23 -DCMAKE_CXX_STANDARD=23 -DCMAKE_CXX_COMPILER=g++-12
    check_syntax gcc-oldest-23 consoomer_cli
}
