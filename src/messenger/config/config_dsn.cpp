#include <consoomer/messenger/config.hpp>

#include "scheme.hpp"

#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/dsn.hpp>

#include <spdlog/logger.h>

namespace consoomer::messenger {

namespace {

bool names_a_queue(std::string_view dsn) {
    const std::string scheme = detail::messaging::scheme_of(dsn);
    if (scheme == "amqp" || scheme == "amqps") {
        throw InvalidArgument{"write " + scheme + "-consoomer:// in place of " + scheme + "://, as in " + scheme +
                              "-consoomer://user:password@host/%2f/exchange?queue=name"};
    }
    if (scheme != "amqp-consoomer" && scheme != "amqps-consoomer") {
        return scheme != "sync";
    }
    // The bus reads the DSN again, over the config's own options, and it is then that it refuses this or warns.
    const Options lenient{.tls = {.allow_insecure_verify = true}, .logger = std::make_shared<spdlog::logger>("")};
    return !detail::queues_of(parse_dsn(dsn, lenient).topology).empty();
}

} // namespace

Config Config::from_dsn(std::string_view dsn) {
    Config config;
    config.transports.push_back({.name = "default", .dsn = std::string{dsn}, .format = Format::plain});
    config.routing["*"] = {"default"};
    if (names_a_queue(dsn)) {
        config.transports.push_back({.name = "failed",
                                     .dsn = std::string{dsn},
                                     .source = {.queue_suffix = ".failed"},
                                     .format = Format::plain});
        config.failure_transport = "failed";
    }
    return config;
}

} // namespace consoomer::messenger
