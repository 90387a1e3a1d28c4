#pragma once

#include <consoomer/credentials.hpp>
#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/events.hpp>
#include <consoomer/field.hpp>
#include <consoomer/tracing.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace spdlog {
class logger;
}

namespace consoomer {

class BlobStore;

/// The address of one broker node.
struct Host {
    /// A host name or an IP address. Write an IPv6 address without brackets.
    std::string name = "localhost";
    /// The default is 5672, or 5671 with TLS.
    std::optional<std::uint16_t> port{};
    bool operator==(const Host&) const = default;
};

/// How to log in: `plain` with a user and a password, or `external` with the client's TLS certificate.
enum class SaslMethod { plain, external };

/// Where the broker is, how to log in, and how long to wait for it.
struct ConnectionOptions {
    /// Each connection starts with a random one of these, and tries the next when that fails.
    std::vector<Host> hosts{Host{}};
    std::string user = "guest";
    std::string password = "guest";
    std::string vhost = "/";
    /// How long `get()` waits for a message. With zero it does not wait.
    Duration read_timeout = std::chrono::milliseconds{100};
    /// The time that one host gets for the name lookup, TCP, TLS and the login together. Zero means no limit.
    Duration connect_timeout = std::chrono::seconds{10};
    /// The time that each declaration, count or purge may take, and `close()` too. Zero means no limit.
    Duration rpc_timeout = std::chrono::seconds{30};
    /// How long a send waits while too many sends are open or the broker is blocking publishers. Zero means no limit.
    Duration write_timeout = std::chrono::seconds{30};
    /// A connection counts as lost after two such intervals without a byte from the broker. Zero turns heartbeats off.
    std::chrono::seconds heartbeat{60};
    /// Lets this transport share its connections and its I/O thread with the process's other persistent transports that
    /// have the same connection and TLS settings. For messages that survive a restart, see
    /// `PublishOptions::delivery_mode`.
    bool persistent = false;
    /// The name under which the broker lists the connection. The default is the program's name.
    std::optional<std::string> connection_name{};
    /// A file that holds the password or token, instead of `password`. It is read again for each connection, and each
    /// time a token is renewed.
    std::string password_file{};
    /// A function that supplies the user and the password or token, for each connection and each renewal. It runs on a
    /// thread of its own and has `connect_timeout` to return. If it takes longer, it may still be running after the
    /// transport is destroyed.
    CredentialsCallback credentials{};
    /// For this long, a refused login counts as an outage, so consumers keep trying. After that it is a permanent
    /// error. The default is two minutes with `password_file`, `credentials` or a client certificate, and otherwise
    /// zero.
    std::optional<Duration> login_retry_timeout{};
};

/// Encryption, and the certificates that it uses.
struct TlsOptions {
    bool enabled = false;
    /// A PEM file with the certificate authorities to trust. If it is empty, the system's are trusted.
    std::string cacert{};
    /// A PEM file with the client's certificate.
    std::string cert{};
    /// A PEM file with the private key of that certificate.
    std::string key{};
    /// Whether to check the broker's certificate and host name. Turning it off also needs `allow_insecure_verify`.
    bool verify = true;
    /// Permits `verify = false`. Only code can set it, so that no DSN, file or variable can turn the check off.
    bool allow_insecure_verify = false;
    SaslMethod sasl_method = SaslMethod::plain;
    /// The passphrase of an encrypted `key`. Like the password, it is never shown.
    std::string key_passphrase{};
    bool operator==(const TlsOptions&) const = default;
};

/// How the exchange is declared.
struct ExchangeFlags {
    /// Makes it survive a restart of the broker, even if `TopologyOptions::durable` is off.
    bool durable = false;
    /// Only checks that it exists, and does not create it.
    bool passive = false;
    bool auto_delete = false;
    bool internal = false;
    bool operator==(const ExchangeFlags&) const = default;
};

/// How a queue is declared.
struct QueueFlags {
    /// Makes it survive a restart of the broker, even if `TopologyOptions::durable` is off.
    bool durable = false;
    /// Only checks that it exists, and does not create it.
    bool passive = false;
    bool exclusive = false;
    bool auto_delete = false;
    bool operator==(const QueueFlags&) const = default;
};

/// RabbitMQ's kinds of queue. A quorum queue is replicated, and a stream keeps messages after they are read.
enum class QueueType { classic, quorum, stream };

/// One of a transport's several queues. What it leaves out is taken from `TopologyOptions`.
struct QueueOptions {
    std::string name{};
    std::vector<std::string> binding_keys{};
    Table binding_arguments{};
    /// These are added to `TopologyOptions::queue_arguments`, and win where both have the same name.
    Table arguments{};
    std::optional<QueueFlags> flags{};
    bool operator==(const QueueOptions&) const = default;
};

/// Makes the transport's exchange receive messages from the exchange `target`, which must exist.
struct ExchangeBinding {
    std::string target{};
    /// The binding keys. If there are none, the empty key is bound.
    std::vector<std::string> routing_keys{};
    /// What a `headers` exchange matches.
    Table arguments{};
    bool operator==(const ExchangeBinding&) const = default;
};

/// The exchange, the queues and the bindings between them, which together are called the topology.
struct TopologyOptions {
    /// The exchange to send to, which is required. `amq.default` stands for the broker's nameless exchange, which is
    /// never declared or bound.
    std::string exchange{};
    /// `direct`, `fanout`, `topic`, `headers`, or a plugin's `x-` type.
    std::string exchange_type = "direct";
    Table exchange_arguments{};
    /// Whether the exchange and the queues survive a restart of the broker.
    bool durable = true;
    ExchangeFlags exchange_flags{};
    QueueFlags queue_flags{};
    /// The queue to receive from. To receive, set this or `queues`.
    std::string queue{};
    /// The key that binds the queue to the exchange, if there are no `binding_keys`. It has no effect on sending.
    std::string routing_key{};
    std::vector<std::string> binding_keys{};
    Table binding_arguments{};
    Table queue_arguments{};
    /// If it is not set, the broker chooses.
    std::optional<QueueType> queue_type{};
    /// Several queues, which are served in turn. If there are any, `queue` is not used.
    std::vector<QueueOptions> queues{};
    std::vector<ExchangeBinding> exchange_bindings{};
    /// Declares on first use. The first send declares the exchange, and the first receive also declares the queues and
    /// the bindings.
    bool auto_setup = true;
    /// With `auto_setup`, the first send also declares the queues and the bindings, as it does in Symfony.
    bool declare_queues_on_send = false;
    /// With `auto_setup`, declares again after a connection, a channel or a consumer was lost.
    bool redeclare_on_reconnect = false;
    /// Splits `queue` into this many queues, named `<queue>.0` and up. The routing key decides which one gets a
    /// message, and each has one active consumer at a time, so the messages of a key stay in order across processes.
    /// The broker needs its consistent-hash plugin for this.
    std::optional<std::size_t> partitions{};
};

enum class StreamPosition { first, last, next };

/// Where to start in a stream: a position, an offset, a time, or an age.
using StreamOffset = std::variant<StreamPosition, std::uint64_t, Timestamp, std::chrono::seconds>;

/// How messages are received.
struct ConsumeOptions {
    /// The prefetch: how many messages the broker sends ahead before it waits for acks. It is divided among the queues,
    /// and each gets at least one.
    std::size_t max_unacked_messages = 100;
    /// The most messages that one `get()` returns. It never waits to fill a batch.
    std::size_t batch_size = 1;
    /// A larger message is rejected unread when it arrives, and refused when it is sent. Zero means no limit.
    std::size_t max_body_bytes = std::size_t{16} << 20U;
    Table consumer_arguments{};
    /// Where to start reading a stream. The default is `StreamPosition::next`.
    std::optional<StreamOffset> stream_offset{};
};

/// How messages are sent.
struct PublishOptions {
    /// The routing key of a message that has none of its own.
    std::string default_publish_routing_key{};
    /// Whether `send()` waits for the broker's confirm. By default it does if `confirm_timeout` is set and above zero.
    std::optional<bool> publisher_confirms{};
    /// How long the broker may take to confirm a message. The default is 30 seconds, and zero means no limit.
    std::optional<Duration> confirm_timeout{};
    /// Makes a send fail with `Unroutable` if no queue gets the message. Turn it off for broadcasts that may have no
    /// listener.
    bool mandatory = true;
    /// Whether the broker writes messages to disk, so that they survive its restart.
    DeliveryMode delivery_mode = DeliveryMode::persistent;
    /// The most sends that may await their confirm at once. Together they also hold at most 64 MiB, or one larger
    /// message.
    std::size_t max_unconfirmed = 1000;
};

/// Which queues hold delayed messages at the broker.
enum class DelayStrategy {
    /// Each distinct delay has a queue of its own. This suits a few fixed delays.
    queue,
    /// A fixed set of queues serves every delay. This suits delays that vary.
    ladder,
};

/// How messages with a `DelayStamp` are held back.
struct DelayOptions {
    /// The exchange that delayed messages go to first. The default is the transport's exchange plus `.delay`.
    std::optional<std::string> exchange_name{};
    /// The name of a delay queue, which must contain `{delay}`. `{queue}` stands for the routing key; without it, all
    /// routing keys share a queue.
    std::string queue_name_pattern = "delay_{delay}_{exchange}_{queue}";
    /// How many delay queues the transport remembers having declared. It declares a forgotten one again.
    std::size_t max_tracked_queues = 1000;
    /// The default is a quorum queue if the topology is `durable`. A classic queue is lighter, but can lose messages
    /// when the broker crashes.
    std::optional<QueueType> queue_type{};
    DelayStrategy strategy = DelayStrategy::queue;
    /// The exchange that Symfony sends its own delayed messages to. `setup()` declares it for PHP's sake, and nothing
    /// else uses it.
    std::string symfony_exchange{};
};

/// A circuit breaker opens after repeated failures, and then makes calls fail at once instead of waiting for a broker
/// that is down.
struct CircuitBreakerOptions {
    bool enabled = false;
    /// How many attempts must fail in a row to open it.
    std::size_t threshold = 10;
    /// How long it stays open. After that it lets one trial call through at a time.
    Duration timeout = std::chrono::seconds{60};
    /// How many trial calls must succeed to close it.
    std::size_t success_threshold = 2;
};

/// How a transport repeats a connect, a declaration or a send that has failed.
struct RetryOptions {
    bool enabled = false;
    /// The number of attempts, including the first.
    std::size_t count = 3;
    /// The pause between two attempts.
    Duration delay = std::chrono::milliseconds{100};
    Duration max_delay = std::chrono::seconds{30};
    /// Doubles the pause after each attempt, up to `max_delay`.
    bool backoff = false;
    /// Varies each pause by up to a quarter, so that clients do not all return at once. `max_delay` still holds.
    bool jitter = true;
    /// The breaker works whether or not retries are enabled.
    CircuitBreakerOptions circuit_breaker{};
};

/// A claim check puts a large body into a store, and sends only a reference to it through the broker.
struct ClaimCheckOptions {
    /// The store: `file:///directory` or `s3://bucket/prefix`. If neither this nor `store` is set, the claim check is
    /// off.
    std::string url{};
    /// A body of more than this many bytes goes to the store. `max_body_bytes` still limits its size.
    std::size_t above = std::size_t{1} << 20U;
    /// How long a request to S3 may make no progress. Zero means no limit.
    Duration timeout = std::chrono::seconds{30};
    /// A store of your own, instead of `url`.
    std::shared_ptr<BlobStore> store{};
};

/// All the settings of a `Transport`: those that a DSN can hold, and a few that only code can set. docs/options.md
/// gives the DSN name of each.
struct Options {
    ConnectionOptions connection{};
    TlsOptions tls{};
    TopologyOptions topology{};
    ConsumeOptions consume{};
    PublishOptions publish{};
    DelayOptions delay{};
    RetryOptions retry{};
    /// Where the transport logs. If it is null, warnings and errors go to stderr. The logger is called on a thread of
    /// its own, under no lock, so its sinks must be thread-safe and may call the transport. If 10,000 lines are waiting
    /// for it, further ones are dropped.
    std::shared_ptr<spdlog::logger> logger{};
    Events events{};
    Tracer tracer{};
    ClaimCheckOptions claim_check{};
};

} // namespace consoomer
