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
    catch2 ccache curl postgresql prometheus python3 python3-pika
    "${mysql_packages[@]}" mariadb-server-core mariadb-client-core fish zsh "${outbox_packages[@]}"
)

# need_packages PACKAGE...: installs those that are missing. Elsewhere than on Debian it lists them and goes on.
need_packages() {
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
