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

/// Says where in a message its type and its history of failures are written.
enum class Format {
    /// The format of Symfony Messenger's JSON serializer.
    symfony_json,
    /// The body is just the message. Its type is the `type` property, or else the `type` header, or else the routing
    /// key that it was first sent with.
    plain,
    /// CloudEvents 1.0. Messages are read in both the binary and the structured mode, and written in the binary one.
    cloud_events,
    /// The format of Symfony Messenger's default serializer, which uses PHP's `serialize()`.
    php,
};

/// Symfony's message signatures (7.4 and later), for the formats `symfony_json` and `php`. A signed message is handled
/// only if one of the secrets verifies it. It is signed again when it is retried or moved to a failure transport.
struct Signing {
    /// The application's `kernel.secret`. The first secret signs, and any of them may verify.
    std::vector<std::string> secrets{};
    /// The types whose PHP handlers have `sign: true`. They are signed when they are dispatched, and refused if they
    /// arrive unsigned.
    std::vector<std::string> types{};
    /// Treats every type like that, as `sign: true` on a transport does.
    bool all_types = false;
    /// Signs only the body of a dispatched message and not its headers, as the first releases of Symfony 7.4 and 8.0
    /// do.
    bool body_only = false;
};

/// Returns the type of a message, or an empty string to let the format decide. It may be called several times for one
/// message, and from many threads at once. If it throws, the message counts as undecodable.
using TypeFrom = std::function<std::string(const Envelope& envelope)>;

/// Limits how fast a worker takes messages. All the transports that name one limiter share its rate.
struct RateLimiterConfig {
    Rate rate{};
    /// If this is not zero, the limiter is a token bucket of this size. The bucket starts full, and gains `rate.count`
    /// tokens at the end of each `rate.period`.
    std::size_t burst = 0;
};

/// Makes a worker leave a transport alone for a while after its messages have failed several times in a row.
struct CooldownStrategy {
    /// How many failures in a row start the first pause. Zero turns the cooldown off. A success resets the count.
    /// `Unrecoverable`, `Defer` and undecodable messages do not add to it.
    std::size_t failure_threshold = 0;
    /// The lengths of the first pause and of each further one, computed like the delays of retries.
    RetryStrategy pauses{.max_delay = std::chrono::minutes{1}};
};

/// One named transport of a bus.
struct TransportConfig {
    std::string name{};
    /// The scheme is `amqp-consoomer://` or `amqps-consoomer://`, Symfony's `amqp://` or `amqps://`, `sync://`, or
    /// `in-memory://`. A bus that was given `sql::transports()` also takes the SQL schemes.
    std::string dsn{};
    /// Symfony's `options`, with the nesting and the types that they have in YAML. If an option is also in the DSN, the
    /// DSN wins.
    Table options{};
    RetryStrategy retry_strategy = RetryStrategy(); // with braces, GCC 12 finds nested aggregates uninitialised
    /// The transport that gets a message after its last retry. If it is empty, `Config::failure_transport` is used.
    std::string failure_transport{};
    /// For the library's own use. Do not change it.
    detail::messaging::TransportSource source = detail::messaging::TransportSource();
    /// Set this to `Format::plain` unless you share the transport with Symfony. `Config::from_dsn` does that for you.
    Format format = Format::symfony_json;
    /// Finds a message's type if its producer puts that somewhere else, such as in Spring's `__TypeId__` header.
    TypeFrom type_from{};
    Signing signing = Signing();
    /// For `symfony_json`: writes stamps in snake_case, for an application whose serializer has such a
    /// `name_converter`. Both spellings are always read, and a message that already has stamps keeps their spelling.
    bool snake_case_stamps = false;
    /// The name of one of `Config::rate_limiters`. If it is empty, there is no limit.
    std::string rate_limiter{};
    CooldownStrategy cooldown_strategy = CooldownStrategy();
    /// If a worker is given no list of transports, it serves those with a higher priority first.
    std::int64_t priority = 0;
};

/// Returns the value of an environment variable, or nothing if it is not set.
using Environment = std::function<std::optional<std::string>(const std::string& name)>;

/// The transports of a bus, and which messages go to which. It is a plain value: you can build it in code, or read it
/// from a DSN or from files and then change it.
struct CONSOOMER_API Config {
    std::vector<TransportConfig> transports{};
    /// Used by every transport that names no failure transport of its own, except the failure transports themselves.
    std::string failure_transport{};
    /// Says which transports get which messages. A key is the name of a type, an interface, a namespace such as
    /// `App\Message\*`, or `*`.
    std::map<std::string, std::vector<std::string>> routing{};
    /// The Symfony bus that should handle the dispatched messages. If it is empty, Symfony uses its default bus.
    std::string bus_name{};
    /// The database that `doctrine://default` stands for. The default is the environment variable `DATABASE_URL`.
    std::optional<std::string> database_url{};
    /// The options that every AMQP transport starts from, before its own options and DSN are applied. Set `events` and
    /// `allow_insecure_verify` here. The bus overrides `persistent`, `declare_queues_on_send` and
    /// `redeclare_on_reconnect`, and also `max_unacked_messages` if you leave its default. To change those, use a
    /// transport's own DSN or options.
    Options amqp{};
    /// Where the bus, its workers and its transports log. If it is null, warnings and errors go to stderr.
    std::shared_ptr<spdlog::logger> logger{};
    /// Starts a span around each dispatch and each handler.
    Tracer tracer{};
    /// The `source` attribute of dispatched CloudEvents: a URI reference that identifies this program.
    std::string event_source = "/consoomer";
    /// The rate limiters, by name. Each worker keeps its own count.
    std::map<std::string, RateLimiterConfig> rate_limiters{};
    /// If this is set, a message that RabbitMQ marks as redelivered is not handled. It counts as a failure and is
    /// retried.
    bool reject_redelivered_messages = false;
    /// The settings that were ignored when the files were read. A bus logs each warning once.
    std::vector<std::string> warnings{};

    /// Makes a config from one DSN. It has two transports in the plain format. `default` is the DSN's, and every type
    /// is routed to it. `failed` is its failure transport, the queue `<first queue>.failed` on the same server. A
    /// program that only sends may leave the queue out, and then there is only `default`.
    ///
    /// It takes `amqp-consoomer://`, `amqps-consoomer://`, `in-memory://` and the SQL schemes. For SQL, the bus
    /// needs `sql::transports()`. It does no I/O. It throws `InvalidArgument` for a wrong AMQP DSN; other DSNs are
    /// checked when they are first used.
    [[nodiscard]] static Config from_dsn(std::string_view dsn);

    /// Reads a Symfony `messenger.yaml` of at most 1 MiB, including its `when@` section for `APP_ENV`, which defaults
    /// to `prod`. The values of `%env(...)%` and `DATABASE_URL` come only from `environment`, or from the process's
    /// environment if you pass none.
    ///
    /// If the file as a whole cannot be read, it throws `InvalidArgument` with the file, line and key. An error in one
    /// transport is thrown only when that transport is used.
    [[nodiscard]] static Config from_yaml(const std::filesystem::path& file, const Environment& environment = {});

    /// Reads the Symfony application in `folder` as Symfony would: its `.env` files, and the YAML files in `config`
    /// with their imports and parameters. `APP_ENV` defaults to `dev`. It runs no PHP and no command.
    ///
    /// The variables of `environment`, or the process's if you pass none, win over the `.env` files. It throws as
    /// `from_yaml` does.
    [[nodiscard]] static Config from_project(const std::filesystem::path& folder, const Environment& environment = {});
};

} // namespace consoomer::messenger
