# shellcheck shell=bash
# The tests on Clang with libc++, which is macOS's standard library, with the POSIX calls that macOS takes and
# the small stacks of its threads.

# Those that need no other C++ library, such as protobuf, which Debian builds for libstdc++.
libcxx_tests=(
    unit_tests messenger_tests scheduling_tests integration_tests fault_tests messenger_broker_tests messenger_sql_tests
    sql_tests claim_check_tests async_tests cli_tests
)

libcxx_build() {
    local prefix=${cross_cache:?}/libcxx toolchain=$PWD/cmake/toolchains/clang-libcxx.cmake
    need_packages "${test_packages[@]:?}" clang-19 libc++-19-dev libc++abi-19-dev
    cross_libraries "$prefix" "$toolchain" fmtlib spdlog yaml-cpp prometheus-cpp
    # Debian's package adds a main() that is built for libstdc++. Given only the header, our build compiles one.
    mkdir -p "$prefix/lib/cmake/Catch2"
    echo 'add_library(Catch2::Catch2 INTERFACE IMPORTED)' >"$prefix/lib/cmake/Catch2/Catch2Config.cmake"
    # Only the code in the docs links this part, which is not built here.
    echo 'add_library(prometheus-cpp::pull INTERFACE IMPORTED)' \
        >"$prefix/lib/cmake/prometheus-cpp/prometheus-cpp-targets-pull.cmake"
    clang++-19 -fPIE -c tests/platforms/small_stacks.cpp -o "$prefix/small_stacks.o"
    configure_strictly 3.24 libcxx --toolchain "$toolchain" -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_CXX_STANDARD=23 \
        -DCMAKE_CXX_FLAGS="-stdlib=libc++ -DCONSOOMER_PORTABLE_POSIX -D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_EXTENSIVE" \
        -DCMAKE_EXE_LINKER_FLAGS="$prefix/small_stacks.o" \
        -DCONSOOMER_BUILD_LIBPQXX_EXAMPLE=OFF -DCMAKE_DISABLE_FIND_PACKAGE_Protobuf=ON
    ninja -C build/libcxx -j "${jobs:?}" -k 0 "$@"
}

# libcxx_run [ctest option...]
libcxx_run() {
    ctest --test-dir build/libcxx --output-on-failure --no-tests=error --parallel $((jobs + 2)) -LE 'million|cluster|s3' "$@"
}

step_libcxx() {
    libcxx_build "${libcxx_tests[@]}"
    clean_up_on_exit
    CONSOOMER_TEST_BROKER_PORT=$(scripts/broker start)
    CONSOOMER_TEST_POSTGRES=$(scripts/postgres start)
    CONSOOMER_TEST_MYSQL=$(scripts/mysql start)
    export CONSOOMER_TEST_BROKER_PORT CONSOOMER_TEST_POSTGRES CONSOOMER_TEST_MYSQL
    unset CONSOOMER_DSN DATABASE_URL MESSENGER_TRANSPORT_DSN
    libcxx_run -R "^($(IFS='|' && echo "${libcxx_tests[*]}"))"
}
