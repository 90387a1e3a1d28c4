// An input is a whole DSN or, if its first line has no scheme, a password and a query to put into a sound one.

#include "fuzz_target.hpp"

#include "support/recording_log.hpp"

#include <consoomer/dsn.hpp>

#include <fmt/core.h>

#include <optional>

namespace {

using namespace consoomer;

/// Stands in for each '~' of the password, so that any part of it can be recognised in a message.
constexpr std::string_view secret = "zq9xj7kw";

struct Outcome {
    std::optional<Options> options{};
    /// All that a user could see: the error, or the log and the printed options.
    std::string shown{};
};

/// Lets every exception but `InvalidArgument` through.
Outcome parse(const std::string& dsn, decltype(&parse_dsn) parser) {
    const testing::RecordingLog log;
    Outcome outcome;
    try {
        outcome.options = parser(dsn, {.logger = log.logger()}, {});
    } catch (const InvalidArgument& error) {
        return {.shown = error.what() + log.text()};
    }
    validate(*outcome.options);
    expect(!describe(*outcome.options).empty(), "options can be described");
    outcome.shown = to_string(*outcome.options) + log.text();
    return outcome;
}

void check_password(std::string_view scheme, std::string_view pattern, std::string_view query) {
    std::string raw;
    for (const char character : pattern) {
        raw += character == '~' ? secret : std::string_view{&character, 1};
    }
    std::string encoded;
    for (const char character : raw) {
        encoded += fmt::format("%{:02x}", static_cast<unsigned char>(character));
    }
    const auto with = [&](const std::string& password) {
        const std::string dsn = fmt::format("{}://user:{}@broker/shop/orders?{}", scheme, password, query);
        Outcome outcome = parse(dsn, parse_symfony_dsn);
        expect(outcome.shown.find(secret) == std::string::npos, "no part of the password shows", outcome.shown);
        return outcome.options;
    };

    // Symfony's query may name another host or password, and ours may not.
    const bool query_may_override = scheme == "amqp";
    for (const std::optional<Options>& options : {with(raw), with(encoded)}) {
        if (options && !query_may_override) {
            const std::string& host = options->connection.hosts.front().name;
            expect(host == "broker", "the host is not made from the password", host);
        }
    }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string input{data, data + size};
    const std::size_t newline = input.find('\n');
    if (newline == std::string::npos || input.find("://") < newline) {
        parse(input, parse_dsn);
        parse(input, parse_symfony_dsn);
    } else if (input.find(secret.substr(0, 3)) == std::string::npos) {
        for (const std::string_view scheme : {"amqp-consoomer", "amqp"}) {
            check_password(scheme, input.substr(0, newline), input.substr(newline + 1));
        }
    }
    return 0;
}
