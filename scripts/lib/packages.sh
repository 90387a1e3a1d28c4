# shellcheck shell=bash disable=SC2034
# The Debian packages that the scripts need, and how they get them.

core_packages=(g++ cmake ninja-build git librabbitmq-dev libfmt-dev libspdlog-dev libasio-dev libssl-dev)
messenger_packages=(nlohmann-json3-dev libyaml-cpp-dev libpq-dev libsqlite3-dev)
mysql_packages=(libmariadb-dev)
# The CMake package of prometheus-cpp looks for the last four.
cli_packages=(libcli11-dev prometheus-cpp-dev civetweb libcivetweb-dev libcurl4-openssl-dev zlib1g-dev)
broker_packages=(rabbitmq-server openssl)
symfony_packages=(
    tzdata php-cli php-amqp php-mysql php-pgsql php-sqlite3 php-doctrine-dbal
    php-symfony-{messenger,amqp-messenger,doctrine-messenger,serializer}
    php-symfony-{property-access,property-info,event-dispatcher,error-handler}
    php-xml php-doctrine-persistence php-symfony-{framework-bundle,console,dotenv,yaml,mailer,mime,uid}
)
# For the tests of ProtobufCodec alone.
protobuf_packages=(libprotobuf-dev protobuf-compiler python3-protobuf)
# For the examples and tests of the outbox alone.
outbox_packages=(libpqxx-dev pgbouncer)
# For the example and the test of consoomer/boost_asio.hpp. Debian 12's default, 1.74, cannot cancel an operation.
boost_packages=(libboost1.81-dev)
api_reference_packages=(doxygen)
# All that a build with every part and its tests needs. The package prometheus has promtool.
test_packages=(
    "${core_packages[@]}" "${messenger_packages[@]}" "${cli_packages[@]}" "${broker_packages[@]}"
    "${symfony_packages[@]}" "${protobuf_packages[@]}" "${boost_packages[@]}" "${api_reference_packages[@]}"
    catch2 ccache curl dpkg-dev file pkgconf postgresql prometheus python3 python3-pika
    "${mysql_packages[@]}" mariadb-server-core mariadb-client-core fish zsh "${outbox_packages[@]}"
)

# homebrew_formula PACKAGE: prints Homebrew's name for a Debian package of scripts/demo, or nothing if macOS and Xcode
# have it. Fails for any other.
homebrew_formula() {
    case $1 in
    g++ | git | libsqlite3-dev) ;;
    cmake) echo cmake ;;
    libasio-dev) echo asio ;;
    libfmt-dev) echo fmt ;;
    libpq-dev) echo libpq ;;
    librabbitmq-dev) echo rabbitmq-c ;;
    libspdlog-dev) echo spdlog ;;
    libssl-dev | openssl) echo openssl@3 ;;
    libyaml-cpp-dev) echo yaml-cpp ;;
    ninja-build) echo ninja ;;
    nlohmann-json3-dev) echo nlohmann-json ;;
    rabbitmq-server) echo rabbitmq ;;
    *) return 1 ;;
    esac
}

need_homebrew_formulae() {
    local package formula missing=() root
    root=$(brew --prefix)
    for package; do
        formula=$(homebrew_formula "$package") || echo "If a step fails, install Homebrew's equivalent of $package" >&2
        [[ -z $formula || -d $root/opt/$formula ]] || missing+=("$formula")
    done
    if ((${#missing[@]} > 0)); then
        say "Installing with Homebrew: ${missing[*]}"
        brew install "${missing[@]}" >&2 || fail "could not install: ${missing[*]}"
    fi
    # Homebrew keeps libpq out of its common folders, and the openssl of macOS is LibreSSL, which lacks options we use.
    export CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH:}$root/opt/libpq:$root/opt/openssl@3:$root
    PATH=$root/opt/openssl@3/bin:$PATH
}

# need_packages PACKAGE...: installs those that are missing, on Debian or with Homebrew on macOS. Elsewhere it lists them
# and goes on.
need_packages() {
    if [[ $OSTYPE == darwin* ]] && command -v brew >/dev/null; then
        need_homebrew_formulae "$@"
        return
    fi
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian. If a step fails, install your system's equivalents of: $*" >&2
        return
    fi
    local package missing=() installed
    # shellcheck disable=SC2016
    installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
    for package; do
        grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    local installer=("$PWD/scripts/lib/install-packages" "${missing[@]}")
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "as root, first run: apt-get install ${missing[*]}"
        installer=(sudo "${installer[@]}")
    fi
    say "Installing Debian packages$( ((EUID == 0)) || echo ' with sudo'): ${missing[*]}"
    "${installer[@]}" >&2 || fail "could not install: ${missing[*]}"
}

# conda_programs NAME SPEC...: prints the folder in the cache that holds these conda-forge packages, and installs them
# there if they are missing.
conda_programs() {
    local prefix=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/consoomer/$1
    shift
    if [[ $(cat "$prefix/.has" 2>/dev/null) != "$*" ]]; then
        command -v micromamba >/dev/null || fail "install micromamba, to get this from conda-forge: $*"
        say "Installing $* from conda-forge into $prefix"
        rm -rf "$prefix"
        micromamba create -y -q -p "$prefix" -c conda-forge "$@" >&2 || fail "micromamba could not install $*"
        echo "$*" >"$prefix/.has"
    fi
    echo "$prefix"
}
