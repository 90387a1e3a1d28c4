# shellcheck shell=bash
# The dependencies of a cross build, from Debian and conda-forge. Each is fetched or built once, and then cached.

cross_cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/consoomer/cross

# apt-get on the source packages of this system's own release, with lists of its own, so it needs no root.
source_apt() {
    local state=$cross_cache/apt codename
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache" -o "APT::Sandbox::User=$(id -un)")
    # A mirror drops a version soon after the next one, so old lists name files that are gone.
    if [[ -z $(find "$state/updated" -mmin -60 2>/dev/null) ]]; then
        mkdir -p "$state/lists/partial" "$state/cache"
        codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
        # shellcheck disable=SC2016
        apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' |
            grep -E " $codename main$" | sort -u >"$state/sources.list"
        "${apt[@]}" update || return
        touch "$state/updated"
    fi
    "${apt[@]}" "$@"
}

# debian_source PACKAGE: prints the folder that holds this source package, with Debian's patches applied.
debian_source() {
    local folder=$cross_cache/sources/$1 download
    if [[ ! -d $folder ]]; then
        need_packages dpkg-dev xz-utils
        mkdir -p "$cross_cache/sources"
        download=$(mktemp -d "$folder-XXXXXX")
        (cd "$download" && source_apt source --download-only "$1" && dpkg-source -q --no-check -x ./*.dsc tree) \
            >"$download/log" 2>&1 || fail "could not get Debian's source package $1: $(<"$download/log")"
        mv -T "$download/tree" "$folder"
        rm -rf "$download"
    fi
    echo "$folder"
}

# cross_headers PREFIX: Debian's Asio, Catch2, CLI11 and nlohmann_json, apart from the C library's headers.
cross_headers() {
    local prefix=$1 name
    [[ ! -e $prefix/.has-headers ]] || return 0
    need_packages libasio-dev catch2 libcli11-dev nlohmann-json3-dev
    mkdir -p "$prefix/include" "$prefix/lib/cmake/Catch2" "$prefix/share/cmake"
    cp -R /usr/include/{asio,asio.hpp,catch2,CLI,nlohmann} "$prefix/include/"
    for name in {lib,share}/cmake/{CLI11,nlohmann_json}; do
        [[ ! -d /usr/$name ]] || cp -RT "/usr/$name" "$prefix/$name"
    done
    # Debian's own file names a library that is built for Linux.
    cat >"$prefix/lib/cmake/Catch2/Catch2Config.cmake" <<END
add_library(Catch2::Catch2 INTERFACE IMPORTED)
target_include_directories(Catch2::Catch2 INTERFACE "$prefix/include")
END
    touch "$prefix/.has-headers"
}

# cross_libraries PREFIX TOOLCHAIN_FILE PACKAGE...: builds Debian's source packages as static libraries, unoptimised,
# and installs them. It knows librabbitmq, fmtlib, spdlog (after fmtlib), yaml-cpp, prometheus-cpp and civetweb.
# shellcheck disable=SC2191
cross_libraries() {
    local prefix=$1 toolchain package source options build
    toolchain=$(realpath "$2")
    for package in "${@:3}"; do
        [[ ! -e $prefix/.has-$package ]] || continue
        case $package in
        librabbitmq) options=(-D{ENABLE_SSL_SUPPORT,BUILD_{API_DOCS,EXAMPLES,TESTS,TOOLS}}=OFF
            -D{CLOCK_GETTIME,POSIX_SPAWNP}_NEEDS_LIBRT=OFF) ;; # a toolchain that does not link finds any library
        fmtlib) options=(-DFMT_{DOC,TEST}=OFF -DCMAKE_UNITY_BUILD=ON) ;;
        spdlog) options=(-DSPDLOG_BUILD_EXAMPLE=OFF -D{SPDLOG_FMT_EXTERNAL,CMAKE_UNITY_BUILD}=ON) ;;
        yaml-cpp) options=(-DYAML_CPP_BUILD_{CONTRIB,TESTS,TOOLS}=OFF -DCMAKE_UNITY_BUILD=ON) ;;
        prometheus-cpp) options=(-DENABLE_{COMPRESSION,PULL,PUSH,TESTING}=OFF -DCMAKE_UNITY_BUILD=ON) ;;
        civetweb) options=(-DCIVETWEB_{BUILD_TESTING,ENABLE_{ASAN,DEBUG_TOOLS,SERVER_EXECUTABLE,SSL}}=OFF
            -DCIVETWEB_{DISABLE_CGI,ENABLE_IPV6,SERVE_NO_FILES}=ON) ;;
        *) fail "cross_libraries does not know $package" ;;
        esac
        source=$(debian_source "$package")
        say "Building $package into $prefix"
        build=$prefix/build-$package
        rm -rf "$build"
        mkdir -p "$build"
        {
            cmake -S "$source" -B "$build" -G Ninja --toolchain "$toolchain" "${options[@]}" \
                -DCMAKE_{INSTALL_PREFIX,PREFIX_PATH,FIND_ROOT_PATH}="$prefix" -DCMAKE_INSTALL_LIBDIR=lib \
                -DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_FLAGS_RELEASE=-O0 -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
                -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -D{BUILD_SHARED_LIBS,BUILD_TESTING}=OFF &&
                cmake --build "$build" --parallel "${jobs:?}" --target install
        } >"$build/log" 2>&1 || fail "could not build $package: $(tail -n 30 "$build/log")"
        rm -rf "$build"
        touch "$prefix/.has-$package"
    done
}

# cross_conda PREFIX PLATFORM SPEC...: conda-forge's packages for a platform such as win-64, without their dependencies.
# PREFIX is theirs alone.
cross_conda() {
    local prefix=$1
    [[ $(cat "$prefix/.has" 2>/dev/null) != "${*:2}" ]] || return 0
    command -v micromamba >/dev/null || fail "${*:3} for $2 come from conda-forge: install micromamba"
    say "Installing ${*:3} for $2 from conda-forge into $prefix"
    rm -rf "$prefix"
    micromamba create -y -q -p "$prefix" -c conda-forge --platform "$2" --no-deps "${@:3}" >&2 ||
        fail "micromamba could not install ${*:3} for $2"
    echo "${*:2}" >"$prefix/.has"
}
