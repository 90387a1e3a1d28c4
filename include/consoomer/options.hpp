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

struct Host {
    /// A name or an address; IPv6 without brackets.
    std::string name = "localhost";
    /// If not given, 5672, or 5671 with TLS.
    std::optional<std::uint16_t> port{};
    bool operator==(const Host&) const = default;
};

enum class SaslMethod { plain, external };

struct ConnectionOptions {
    /// Each connection starts at a random one and moves on to the next when it fails.
    std::vector<Host> hosts{Host{}};
    std::string user = "guest";
    std::string password = "guest";
    std::string vhost = "/";
    /// How long `get()` waits for a first message. Zero is no wait.
    Duration read_timeout = std::chrono::milliseconds{100};
    /// One deadline per host over lookup, TCP, TLS and login. Zero is no limit, here and for the next two.
    Duration connect_timeout = std::chrono::seconds{10};
    /// The deadline of each declare, count or purge, and of `close()`.
    Duration rpc_timeout = std::chrono::seconds{30};
    /// How long a send waits for room when the window is full or the broker blocks.
    Duration write_timeout = std::chrono::seconds{30};
    /// Two intervals without a byte from the broker mean a dead connection. Zero turns heartbeats off.
    std::chrono::seconds heartbeat{60};
    /// Share connections and the I/O thread with this process's other persistent transports that have equal
    /// connection and TLS settings. It is not about messages.
    bool persistent = false;
    /// Shown by the broker. If not given, the program's name.
    std::optional<std::string> connection_name{};
    /// A file that holds the password or token, in place of `password`. It is read for each connection and renewal.
    std::string password_file{};
    /// Gives the user and the password or token for each connection and renewal. It is called on a thread of its own,
    /// and has `connect_timeout` to return. A call that takes longer can outlast the transport.
    CredentialsCallback credentials{};
    /// How long a refused login counts as an outage, which consumers outlive, before it is a permanent error. If not
    /// given, two minutes with `password_file`, `credentials` or a client certificate, and otherwise zero.
    std::optional<Duration> login_retry_timeout{};
};

struct TlsOptions {
    bool enabled = false;
    /// PEM file of the CAs to trust. If empty, the system's store.
    std::string cacert{};
    /// PEM files of the client's certificate and its key.
    std::string cert{};
    std::string key{};
    /// Check the broker's certificate and name. False needs `allow_insecure_verify`.
    bool verify = true;
    /// Only code can set this, so that no DSN, file or variable can turn the check off.
    bool allow_insecure_verify = false;
    SaslMethod sasl_method = SaslMethod::plain;
    /// For an encrypted `key`. Like the password, it is never shown.
    std::string key_passphrase{};
    bool operator==(const TlsOptions&) const = default;
};

struct ExchangeFlags {
    /// Durable even if `TopologyOptions::durable` is off.
    bool durable = false;
    /// Only check that it exists.
    bool passive = false;
    bool auto_delete = false;
    bool internal = false;
    bool operator==(const ExchangeFlags&) const = default;
};

struct QueueFlags {
    /// Durable even if `TopologyOptions::durable` is off.
    bool durable = false;
    /// Only check that it exists.
    bool passive = false;
    bool exclusive = false;
    bool auto_delete = false;
    bool operator==(const QueueFlags&) const = default;
};

enum class QueueType { classic, quorum, stream };

/// One of several queues. What it leaves out comes from the `TopologyOptions` field for a single queue.
struct QueueOptions {
    std::string name{};
    std::vector<std::string> binding_keys{};
    Table binding_arguments{};
    /// Laid over `queue_arguments`.
    Table arguments{};
    std::optional<QueueFlags> flags{};
    bool operator==(const QueueOptions&) const = default;
};

/// The transport's exchange receives from the exchange `target`, which must exist.
struct ExchangeBinding {
    std::string target{};
    /// If empty, the empty key.
    std::vector<std::string> routing_keys{};
    /// What a `headers` exchange matches.
    Table arguments{};
    bool operator==(const ExchangeBinding&) const = default;
};

struct TopologyOptions {
    /// Required. `amq.default` means the broker's nameless exchange, which is never declared or bound.
    std::string exchange{};
    /// `direct`, `fanout`, `topic`, `headers`, or a plugin's `x-` type.
    std::string exchange_type = "direct";
    Table exchange_arguments{};
    /// For the exchange and the queues.
    bool durable = true;
    ExchangeFlags exchange_flags{};
    QueueFlags queue_flags{};
    /// Receiving needs this or `queues`.
    std::string queue{};
    /// The queue's binding key unless there are `binding_keys`. It never affects publishing.
    std::string routing_key{};
    std::vector<std::string> binding_keys{};
    Table binding_arguments{};
    Table queue_arguments{};
    /// If not given, the broker's default.
    std::optional<QueueType> queue_type{};
    /// Several queues, served in turn; `queue` is then unused.
    std::vector<QueueOptions> queues{};
    std::vector<ExchangeBinding> exchange_bindings{};
    /// Declare on first use: a sender its exchange, a receiver the queues and bindings too.
    bool auto_setup = true;
    /// With `auto_setup`, a sender declares the queues and bindings too, as Symfony's does.
    bool declare_queues_on_send = false;
    /// With `auto_setup`, declare again after a lost connection, channel or consumer.
    bool redeclare_on_reconnect = false;
    /// Spreads `queue` over this many queues, `<queue>.0` and up, by routing key. Each has one active consumer at a
    /// time, so a key's messages stay in order across processes. It needs the broker's consistent-hash plugin.
    std::optional<std::size_t> partitions{};
};

enum class StreamPosition { first, last, next };

/// Where to start in a stream: a position, an offset, a time, or an age.
using StreamOffset = std::variant<StreamPosition, std::uint64_t, Timestamp, std::chrono::seconds>;

struct ConsumeOptions {
    /// The total prefetch, divided among the queues, at least 1 each.
    std::size_t max_unacked_messages = 100;
    /// The most that one `get()` returns. It never waits to fill a batch.
    std::size_t batch_size = 1;
    /// A larger delivery is rejected unread, and a larger send refused. Zero turns the guard off.
    std::size_t max_body_bytes = std::size_t{16} << 20U;
    Table consumer_arguments{};
    /// If not given, `next`.
    std::optional<StreamOffset> stream_offset{};
};

struct PublishOptions {
    std::string default_publish_routing_key{};
    /// Whether `send()` waits for the confirm. If not given, it does when `confirm_timeout` is given and positive.
    std::optional<bool> publisher_confirms{};
    /// If not given, 30 seconds. Zero waits without limit.
    std::optional<Duration> confirm_timeout{};
    /// An unroutable message is a failure. Turn it off for broadcasts.
    bool mandatory = true;
    DeliveryMode delivery_mode = DeliveryMode::persistent;
    /// Sends in flight. They also hold at most 64 MiB, or one larger message.
    std::size_t max_unconfirmed = 1000;
};

enum class DelayStrategy {
    /// One queue for each delay.
    queue,
    /// Any delay through a fixed set of queues.
    ladder,
};

struct DelayOptions {
    /// If not given, the exchange's name plus `.delay`.
    std::optional<std::string> exchange_name{};
    /// `{queue}` is the routing key; without it, keys share a queue. `{delay}` is required.
    std::string queue_name_pattern = "delay_{delay}_{exchange}_{queue}";
    /// The bound of the cache of declared delay queues. An evicted one is declared again.
    std::size_t max_tracked_queues = 1000;
    /// If not given, quorum when `durable`. Classic is lighter, and can lose messages when the broker crashes.
    std::optional<QueueType> queue_type{};
    DelayStrategy strategy = DelayStrategy::queue;
    /// The exchange that Symfony publishes its own delays to. `setup()` declares it for PHP; nothing else uses it.
    std::string symfony_exchange{};
};

struct CircuitBreakerOptions {
    bool enabled = false;
    /// Consecutive failed attempts that open it.
    std::size_t threshold = 10;
    /// How long it stays open. Then one probe at a time is let through.
    Duration timeout = std::chrono::seconds{60};
    /// Successful probes that close it.
    std::size_t success_threshold = 2;
};

/// Retries of connecting, declaring and publishing.
struct RetryOptions {
    bool enabled = false;
    /// Attempts, the first included.
    std::size_t count = 3;
    Duration delay = std::chrono::milliseconds{100};
    Duration max_delay = std::chrono::seconds{30};
    /// Double the delay each time.
    bool backoff = false;
    /// Vary each delay by up to a quarter, before the cap.
    bool jitter = true;
    /// It works with or without retries.
    CircuitBreakerOptions circuit_breaker{};
};

/// Keeps large bodies in a store, so that only a reference to each passes through the broker.
struct ClaimCheckOptions {
    /// `file:///directory` or `s3://bucket/prefix`. Without it and `store` there is no claim check.
    std::string url{};
    /// A body of more bytes than this is stored. `max_body_bytes` still bounds it.
    std::size_t above = std::size_t{1} << 20U;
    /// How long a request to S3 may go without progress. Zero is no limit.
    Duration timeout = std::chrono::seconds{30};
    /// A store of the program's own, in place of `url`.
    std::shared_ptr<BlobStore> store{};
};

/// Everything that a DSN can say, and what only code can. docs/options.md maps one to the other.
struct Options {
    ConnectionOptions connection{};
    TlsOptions tls{};
    TopologyOptions topology{};
    ConsumeOptions consume{};
    PublishOptions publish{};
    DelayOptions delay{};
    RetryOptions retry{};
    /// If null, warnings and errors go to stderr. It is called on a thread of its own, under no lock, so its sinks must
    /// be thread-safe, and may call the transport. While 10,000 lines wait for it, further ones are dropped.
    std::shared_ptr<spdlog::logger> logger{};
    Events events{};
    Tracer tracer{};
    ClaimCheckOptions claim_check{};
};

} // namespace consoomer
