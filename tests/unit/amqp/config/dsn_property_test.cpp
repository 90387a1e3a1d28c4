#include "dsn_checks.hpp"
#include "support/random.hpp"
#include "support/recording_log.hpp"

#include <fmt/format.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

using namespace consoomer;
using namespace consoomer::testing;
using Strings = std::vector<std::string>;

namespace {

/// Letters that no error has three of in a row, so that any such run is a leak.
constexpr std::string_view secret_letters = "JQXZ";

bool shows_secret(std::string_view text) {
    std::size_t run = 0;
    for (const char c : text) {
        run = secret_letters.find(c) == std::string_view::npos ? 0 : run + 1;
        if (run == 3) {
            return true;
        }
    }
    return false;
}

/// Runs of secret letters among all that can confuse a parser.
std::string awkward_password(Random& random) {
    const Strings pieces{"/", "?", "#", "@", ":", "&",    "=",    "%",      "[",
                         "]", ",", " ", "'", "+", "5672", "/v/x", "?queue="};
    std::string password;
    for (std::size_t parts = random.between<std::size_t>(1, 6); parts > 0; --parts) {
        password += random.chance(0.5) ? random.pick(pieces) : random.text(4, secret_letters);
    }
    return password;
}

std::string awkward_name(Random& random) {
    return "n" + random.text(random.below(8), "ab/?#@:&=%+ '\"$;{}\\.*");
}

Table random_arguments(Random& random) {
    Table table;
    for (std::size_t count = random.below(3); count > 0; --count) {
        table.set(awkward_name(random),
                  random.pick(Array{awkward_name(random), static_cast<std::int64_t>(random()), random.chance(0.5)}));
    }
    return table;
}

Strings random_keys(Random& random) {
    Strings keys(random.below(3));
    for (std::string& key : keys) {
        key = random.chance(0.2) ? "" : awkward_name(random);
    }
    return keys;
}

Options random_options(Random& random) {
    const auto duration = [&] { return Duration{random.between<std::int64_t>(0, 1'000'000'000'000)}; };
    const auto flip = [&] { return random.chance(0.5); };
    Options options;
    options.connection = {.hosts = {{"::1", random.between<std::uint16_t>(1, 65'535)}, {random.text(5), {}}},
                          .user = awkward_name(random),
                          .password = "***",
                          .vhost = awkward_name(random),
                          .read_timeout = duration(),
                          .rpc_timeout = duration(),
                          .heartbeat = std::chrono::seconds{random.between(0, 65'535)},
                          .persistent = flip(),
                          .connection_name = awkward_name(random)};
    if (flip()) {
        options.tls = {.enabled = true, .cacert = awkward_name(random)};
    }
    options.topology = {.exchange = awkward_name(random),
                        .exchange_arguments = random_arguments(random),
                        .exchange_flags = {flip(), flip(), flip(), flip()},
                        .queue = awkward_name(random),
                        .routing_key = awkward_name(random),
                        .binding_keys = random_keys(random),
                        .queue_arguments = random_arguments(random),
                        .queue_type = QueueType::stream};
    for (std::size_t count = random.below(3); count > 0; --count) {
        options.topology.queues.push_back({.name = std::to_string(count) + (flip() ? awkward_name(random) : ""),
                                           .binding_keys = random_keys(random),
                                           .arguments = random_arguments(random)});
        options.topology.exchange_bindings.push_back({awkward_name(random), random_keys(random)});
    }
    const auto number = random.between<std::uint32_t>(1, 4'000'000'000);
    options.consume.stream_offset = random.pick(std::vector<StreamOffset>{
        StreamPosition::last, std::uint64_t{number}, Timestamp{number}, std::chrono::seconds{number}});
    options.consume.max_body_bytes = random();
    options.publish = {.publisher_confirms = flip(), .confirm_timeout = duration(), .mandatory = flip()};
    options.retry = {.enabled = flip(), .delay = duration(), .jitter = flip()};
    return options;
}

/// All that a caller can get to see of a DSN.
std::string output_for(const std::string& dsn) {
    try {
        return to_string(parse_symfony_dsn(dsn));
    } catch (const InvalidArgument& error) {
        return error.what();
    }
}

} // namespace

TEST_CASE("printed options parse back to the same", "[dsn]") {
    Random random;
    for (int round = 0; round < 300; ++round) {
        const Options options = random_options(random);
        const std::string dsn = to_string(options);
        INFO(dsn);
        const Options parsed = parse_dsn(dsn);
        REQUIRE(describe(parsed) == describe(options));
        REQUIRE(parsed.connection.read_timeout == options.connection.read_timeout);
        REQUIRE(parsed.topology.queues == options.topology.queues);
        REQUIRE(parsed.consume.stream_offset == options.consume.stream_offset);
    }
}

TEST_CASE("any password survives percent-encoding", "[dsn]") {
    Random random;
    for (int round = 0; round < 300; ++round) {
        std::string password = random.bytes(random.below(20));
        std::erase(password, '\0');
        std::string encoded;
        for (const char c : password) {
            encoded += fmt::format("%{:02x}", static_cast<unsigned char>(c));
        }
        REQUIRE(parse_dsn("amqp-consoomer://u:" + encoded + "@h//x").connection.password == password);
        REQUIRE(parse_symfony_dsn("amqp://u:" + encoded + "@h").connection.password == password);
    }
}

TEST_CASE("a raw password is refused or read whole, and never becomes a host", "[dsn]") {
    Random random;
    const Strings heads{"amqp-consoomer://", "amqp://"};
    for (int round = 0; round < 3000; ++round) {
        const std::string password = awkward_password(random);
        const std::string head = random.pick(heads);
        const std::string tail = head == "amqp://" && random.chance(0.5) ? "" : "/v/x?heartbeat=5";
        const std::string dsn = fmt::format("{}user:{}@rabbit{}", head, password, tail);
        INFO(dsn);
        REQUIRE_FALSE(shows_secret(refusal_of([&] {
            const ConnectionOptions connection = parse_symfony_dsn(dsn).connection;
            REQUIRE(connection.hosts == std::vector<Host>{{"rabbit", {}}});
            REQUIRE((connection.password == password || password.find('%') != std::string::npos));
        })));
    }
}

TEST_CASE("no error shows the password, however the DSN is mangled", "[dsn]") {
    Random random;
    const Strings heads{"amqp-consoomer://", "amqps-consoomer://", "amqp://"};
    const Strings junk{"", "/", "?", "#", "@", ":", "&", "=", "%", "[", "]", "\"", " ", "\n", "://", "${", "\xff"};
    for (int round = 0; round < 5000; ++round) {
        const std::string password = random.text(12, secret_letters);
        std::string dsn = random.pick(heads) + "user:" + password + "@rabbit:5672/v/x?queue=q&heartbeat=5";
        dsn += random.chance(0.1) ? dsn : "";
        const std::size_t cut = random.chance(0.1) ? std::string::npos : random.below(4);
        dsn.replace(random.below(dsn.size()), cut, random.pick(junk));
        INFO(dsn);
        const RecordingLog log;
        const std::string error = refusal_of([&] { (void)parse_symfony_dsn(dsn, {.logger = log.logger()}); });
        REQUIRE_FALSE(shows_secret(error + log.text()));
    }
}

TEST_CASE("a password in the query is not shown either", "[dsn]") {
    for (const char* head : {"amqp-consoomer://h//x?", "amqp://h?"}) {
        for (const char* query : {"password=JQXZ", "password:JQXZ", "passwordJQXZ", "Passwd=JQXZ", "password[JQXZ]=1",
                                  "password=JQXZ&JQXZ", "password=JQXZ&JQXZ=%", "heartbeat=5password=JQXZ"}) {
            INFO(head << query);
            CHECK_FALSE(shows_secret(output_for(std::string{head} + query)));
        }
    }
}
