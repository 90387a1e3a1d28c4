#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>
#include <consoomer/field.hpp>
#include <consoomer/messenger/handler_options.hpp>
#include <consoomer/messenger/retry_strategy.hpp>
#include <consoomer/options.hpp>
#include <consoomer/tracing.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail::messaging {

/// What a config's reader notes about a transport. With these reasons it fails only when it is used.
struct TransportSource {
    /// The file, line and key, for error messages.
    std::string location{};
    /// Why the transport cannot be used at all, such as a variable that is not set.
    std::string unusable{};
    /// Why messages can be neither sent to it nor handled from it: its serializer is the application's own.
    std::string foreign_format{};
    /// Why it cannot be worked, such as a failure transport that does not exist.
    std::string unworkable{};
    /// If not empty, the transport is not what its DSN names but the queue beside it: the first queue's name plus this.
    std::string queue_suffix{};
    /// Its format is `php` because the files say so. In memory, where Symfony serializes nothing, JSON is used instead.
    bool chose_php = false;
    /// Why it cannot be worked unless the program gives it a retry strategy: its own is a PHP service.
    std::string foreign_retries{};
};

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

/// How a transport's messages carry their type and their history of failures. docs/formats.md describes each.
enum class Format {
    /// Symfony Messenger's JSON serializer.
    symfony_json,
    /// The body is the message. Its type is the first that is present of: the `type` property, the `type` header, and
    /// the routing key as first published.
    plain,
    /// CloudEvents 1.0. Both the binary and the structured mode are read, and the binary one is written.
    cloud_events,
    /// Symfony Messenger's default serializer, which is PHP's `serialize()`. docs/php-format.md describes it.
    php,
};

/// Symfony's message signatures (7.4 and later), for the formats `symfony_json` and `php`. A message that has a
/// signature is handled only if one of the secrets verifies it, and is then signed again when it is retried or parked.
struct Signing {
    /// The application's `kernel.secret`. The first one signs, and any may verify.
    std::vector<std::string> secrets{};
    /// The types whose PHP handlers have `sign: true`. They are signed when dispatched, and refused when unsigned.
    std::vector<std::string> types{};
    /// The same for every type: a transport's `sign: true`.
    bool all_types = false;
    /// Sign what we dispatch as the first releases of 7.4 and 8.0 do, without covering the headers.
    bool body_only = false;
};

/// Gives a message's type, or an empty text to leave that to the format. It may be called several times for a message,
/// and from many threads at once. If it throws, the message is undecodable.
using TypeFrom = std::function<std::string(const Envelope& envelope)>;

/// Limits how fast a worker takes messages from the transports that name it, all of them together.
struct RateLimiterConfig {
    Rate rate{};
    /// If not zero, the limiter is a token bucket of this size. It starts full, and gains `rate.count` tokens at the
    /// end of each `rate.period`.
    std::size_t burst = 0;
};

/// Makes a worker leave a transport alone for a while after its messages have failed several times in a row.
struct CooldownStrategy {
    /// How many failures in a row begin the first pause. Zero is no cooldown. A success resets the count, and
    /// `Unrecoverable`, `Defer` and undecodable messages do not add to it.
    std::size_t failure_threshold = 0;
    /// Gives the length of the first pause and of each further one, as it would the delays of retries.
    RetryStrategy pauses{.max_delay = std::chrono::minutes{1}};
};

struct TransportConfig {
    std::string name{};
    /// Symfony's `amqp://` or `amqps://`; `amqp-consoomer://` or `amqps-consoomer://`; `sync://`; `in-memory://`; or a
    /// scheme of the factory that the bus was given.
    std::string dsn{};
    /// Symfony's `options`, nested and typed as in YAML. The DSN's query overrides them.
    Table options{};
    RetryStrategy retry_strategy = RetryStrategy(); // with braces, GCC 12 finds nested aggregates uninitialised
    /// Where a message goes when its retries end. If empty, the config's.
    std::string failure_transport{};
    /// Internal: leave it as it is.
    detail::messaging::TransportSource source = detail::messaging::TransportSource();
    Format format = Format::symfony_json;
    /// For producers that put the type somewhere else, such as Spring's `__TypeId__` header.
    TypeFrom type_from{};
    Signing signing = Signing();
    /// For `symfony_json`: the application's serializer has a `name_converter` that writes snake_case, so stamps are
    /// written that way. Both spellings are read, and a message that has stamps keeps their spelling.
    bool snake_case_stamps = false;
    /// One of `Config::rate_limiters`, or empty for no limit.
    std::string rate_limiter{};
    CooldownStrategy cooldown_strategy = CooldownStrategy();
    /// A worker that names no transports takes those with a higher priority first.
    std::int64_t priority = 0;
};

/// Gives a variable's value, or nothing if it is not set.
using Environment = std::function<std::optional<std::string>(const std::string& name)>;

/// The transports of a bus, and what goes where. A plain value: build it in code, or read it and then change it.
struct CONSOOMER_API Config {
    std::vector<TransportConfig> transports{};
    /// Used by every transport that names none of its own, except this one and the failure transports after it.
    std::string failure_transport{};
    /// From a type's name, an interface, a namespace as in `App\Message\*`, or `*`, to the names of transports.
    std::map<std::string, std::vector<std::string>> routing{};
    /// The Symfony bus that handles what we dispatch. If empty, its default bus.
    std::string bus_name{};
    /// What `doctrine://default` means. If not given, the `DATABASE_URL` variable.
    std::optional<std::string> database_url{};
    /// What each AMQP transport's options and DSN are laid over: the place for `events` and `allow_insecure_verify`.
    /// The bus chooses `persistent`, `declare_queues_on_send` and `redeclare_on_reconnect`, and `max_unacked_messages`
    /// if that has its default; change those in a transport's own DSN or options.
    Options amqp{};
    /// For the bus, its workers and its transports. If null, warnings and errors go to stderr.
    std::shared_ptr<spdlog::logger> logger{};
    /// Called around each dispatch and each handler.
    Tracer tracer{};
    /// The `source` attribute of the CloudEvents that we dispatch: a URI reference that names this program.
    std::string event_source = "/consoomer";
    /// By name. Each worker counts for itself.
    std::map<std::string, RateLimiterConfig> rate_limiters{};
    /// A message that RabbitMQ flags as redelivered is not handled, but counts as a failure and is retried.
    bool reject_redelivered_messages = false;
    /// What the reader of the files had to pass over. A bus logs each of them once.
    std::vector<std::string> warnings{};

    /// Two transports in the plain format: `default`, which is the DSN's and which every type is routed to, and its
    /// failure transport `failed`, the queue `<first queue>.failed` on the same server. A producer's DSN, which names
    /// no queue, gives only the first.
    ///
    /// It takes `amqp-consoomer://`, `amqps-consoomer://`, `in-memory://`, and the SQL schemes, for which the bus needs
    /// `sql::transports()`. No I/O. Throws `InvalidArgument` for a wrong AMQP DSN; any other is checked when it is
    /// used.
    [[nodiscard]] static Config from_dsn(std::string_view dsn);

    /// Reads a Symfony `messenger.yaml` of at most 1 MiB, with its `when@` section for `APP_ENV` (default `prod`).
    /// `%env(...)%` and `DATABASE_URL` come from `environment` alone, or without one from the process's.
    ///
    /// Throws `InvalidArgument`, naming the file, line and key, if the file as a whole cannot be read. What is wrong
    /// with one transport is thrown when that transport is used.
    [[nodiscard]] static Config from_yaml(const std::filesystem::path& file, const Environment& environment = {});

    /// Reads the Symfony application in `folder` as its kernel would: the `.env` files, and the YAML files in `config`
    /// for `APP_ENV` (default `dev`), with their imports and parameters. It runs no PHP and no command.
    ///
    /// The variables of `environment`, or without one the process's, win over the `.env` files. Throws as `from_yaml`
    /// does.
    [[nodiscard]] static Config from_project(const std::filesystem::path& folder, const Environment& environment = {});
};

} // namespace consoomer::messenger
