# shellcheck shell=bash
# The ways to get consoomer: Conan, vcpkg, pkg-config, CPack, and a build that fetches every dependency.
# Conan and vcpkg run without their registries. Empty packages stand for the dependencies, and Debian's are linked.

packaging_libraries=(
    "${core_packages[@]:?}" "${messenger_packages[@]:?}" "${mysql_packages[@]:?}" "${cli_packages[@]:?}" pkgconf
)

# packaging_use_each_part [cmake option...]: builds and runs a program on an installation, which must have every part.
packaging_use_each_part() {
    local build=${scratch:?}/use-each-part
    cmake -S packaging/conan/test_package -B "$build" -G Ninja --log-level=WARNING "$@"
    cmake --build "$build"
    (cd "$build" && ./use_each_part) | tee "$build/output"
    [[ $(cut -d ' ' -f 1 "$build/output" | xargs) == "consoomer messenger sql prometheus monitoring" ]] ||
        fail "the installation lacks a part"
}

# packaging_use_command PROGRAM
packaging_use_command() {
    local dsn=sqlite://${scratch:?}/command.db
    "$1" send "$dsn" hello
    [[ $("$1" consume "$dsn" --count 1) == hello ]] || fail "$1 did not read what it sent"
}

step_conan() {
    need_packages "${packaging_libraries[@]}"
    local conan package
    conan=$(conda_programs conan-2.26.2 conan=2.26.2)/bin/conan
    clean_up_on_exit
    export CONAN_HOME=$scratch/conan
    use_ccache
    export CCACHE_BASEDIR=$CONAN_HOME
    "$conan" remote remove '*'
    "$conan" profile detect -verror >/dev/null
    cat >"$scratch/profile" <<END
include(default)
[settings]
compiler.cppstd=20
[platform_tool_requires]
cmake/$(cmake --version | sed -n 's/^cmake version //p')
[conf]
tools.build:jobs=${jobs:?}
tools.cmake.cmaketoolchain:user_presets=
tools.cmake.cmaketoolchain:generator=Ninja
tools.cmake.cmaketoolchain:extra_variables={"CMAKE_CXX_FLAGS_RELEASE": "-O0"}
END
    for package in asio/1.22.1 civetweb/1.15 cli11/2.1.2 fmt/9.1.0 libcurl/7.88.1 libpq/15 mariadb-connector-c/3.3 \
        nlohmann_json/3.11.2 openssl/3.0 prometheus-cpp/1.0.1 rabbitmq-c/0.11.0 spdlog/1.10.0 sqlite3/3.40.1 \
        yaml-cpp/0.7.0; do
        "$conan" export tests/packaging/offline --name "${package%/*}" --version "${package#*/}" -verror
    done
    local create=("$conan" create packaging/conan --no-remote --build missing --profile "$scratch/profile"
        -c "tools.cmake.cmake_layout:test_folder=$scratch/test")

    say "Conan: every part, as shared libraries"
    "${create[@]}" --options='&:'{shared,with_{cli,mysql,postgresql,s3}}=True 2>&1 | tee "$scratch/output"
    grep -q '^monitoring works' "$scratch/output" || fail "the package lacks a part"

    say "Conan: the default, which is the core as a static library"
    "${create[@]}"
}

step_vcpkg() {
    need_packages "${packaging_libraries[@]}" curl tar unzip zip
    local prefix port triplet
    prefix=$(conda_programs vcpkg-2023.04.15 vcpkg=2023.04.15)
    clean_up_on_exit
    export VCPKG_ROOT=$prefix/share/vcpkg VCPKG_DISABLE_METRICS=1 VCPKG_FORCE_SYSTEM_BINARIES=1
    export VCPKG_MAX_CONCURRENCY=${jobs:?}
    use_ccache
    export CCACHE_BASEDIR=$scratch

    for port in asio civetweb cli11 curl fmt libmariadb libpq librabbitmq nlohmann-json openssl prometheus-cpp spdlog \
        sqlite3 yaml-cpp; do
        mkdir -p "$scratch/ports/$port"
        echo 'set(VCPKG_POLICY_EMPTY_PACKAGE enabled)' >"$scratch/ports/$port/portfile.cmake"
        printf '{"name": "%s", "version": "0", "features": {"ssl": {"description": "TLS"}}}\n' "$port" \
            >"$scratch/ports/$port/vcpkg.json"
    done
    # With the same flags, the second of vcpkg's two configurations comes from ccache.
    triplet=$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')-linux
    mkdir "$scratch/triplets"
    cat "$(find "$VCPKG_ROOT/triplets" -name "$triplet.cmake")" - >"$scratch/triplets/$triplet.cmake" <<'END'

set(VCPKG_CMAKE_CONFIGURE_OPTIONS -DCMAKE_CXX_FLAGS_DEBUG=-O0 -DCMAKE_CXX_FLAGS_RELEASE=-O0)
END

    "$prefix/bin/vcpkg" install 'consoomer[cli,mysql,postgresql,s3]' --triplet "$triplet" --host-triplet "$triplet" \
        --overlay-ports={packaging/vcpkg,"$scratch/ports"} --overlay-triplets="$scratch/triplets" \
        --no-downloads --binarysource=clear --enforce-port-checks --downloads-root="$scratch/downloads" \
        --x-install-root="$scratch/installed" --x-buildtrees-root="$scratch/build" --x-packages-root="$scratch/packages" ||
        fail "vcpkg failed: $(tail -n 30 "$scratch"/build/consoomer/*.log)"
    packaging_use_each_part --toolchain "$VCPKG_ROOT/scripts/buildsystems/vcpkg.cmake" \
        -DVCPKG_INSTALLED_DIR="$scratch/installed" -DVCPKG_TARGET_TRIPLET="$triplet"
    packaging_use_command "$scratch/installed/$triplet/tools/consoomer/consoomer"
}

# It needs git to reach the repositories that cmake/dependencies.cmake names.
step_fetched() {
    need_packages g++ cmake ninja-build git pkgconf lib{curl4-openssl,mariadb,pq,sqlite3,ssl}-dev
    local cmake flags
    cmake=$(conda_programs cmake-4.4 cmake=4.4)/bin/cmake
    clean_up_on_exit
    use_ccache
    "$cmake" --preset test -B build/fetched --log-level=WARNING -DCONSOOMER_FETCH=always -DCMAKE_C_FLAGS_DEBUG=-O0 \
        -DCMAKE_INSTALL_LIBDIR=lib -DCONSOOMER_BUILD_LIBPQXX_EXAMPLE=OFF
    "$cmake" --build build/fetched --parallel "${jobs:?}" --target consoomer_cli pull unit_tests
    build/fetched/bin/unit_tests

    say "Using the installation, after a move"
    "$cmake" --install build/fetched --prefix "$scratch/first" >/dev/null
    mv "$scratch/first" "$scratch/prefix"
    packaging_use_command "$scratch/prefix/bin/consoomer"
    packaging_use_each_part -DCMAKE_PREFIX_PATH="$scratch/prefix"
    read -ra flags < <(PKG_CONFIG_PATH=$scratch/prefix/lib/pkgconfig pkg-config --cflags --libs consoomer-{sql,monitoring})
    g++ -std=c++20 -DWITH_{MESSENGER,SQL,PROMETHEUS,MONITORING} packaging/conan/test_package/main.cpp "${flags[@]}" \
        -o "$scratch/by-pkg-config"
    (cd "$scratch" && ./by-pkg-config)
}

# find_package, pkg-config and CPack. CI has these among its tests.
step_installed() {
    scripts/test -R '^packaging_tests$'
}

step_workflow() {
    need_packages shellcheck
    "$(conda_programs actionlint-1.7.12 actionlint=1.7.12)/bin/actionlint" .github/workflows/*.yml
}
