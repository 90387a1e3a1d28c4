#pragma once

#include "dsn_table.hpp"
#include "dsn_url.hpp"
#include "store_url.hpp"
#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/detail/text.hpp>
#include <consoomer/options.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

// The rules that options must keep, whether a DSN or code set them. Errors use the DSN's names.
namespace consoomer::detail::dsn {

inline constexpr std::size_t longest_name = 255;
inline constexpr std::size_t largest_prefetch = 65'535;
/// Half a frame, which leaves room for the rest of a method.
inline constexpr std::size_t largest_arguments = std::size_t{64} << 10U;

inline void require(bool condition, std::string_view option, std::string_view rule) {
    if (!condition) {
        refuse("option " + in_quotes(option) + ' ' + std::string{rule});
    }
}

inline void check_text(std::string_view text, std::string_view option) {
    require(text.find('\0') == npos, option, "must not hold a NUL byte");
}

inline void check_key(std::string_view key, std::string_view option) {
    require(key.size() <= longest_name, option, "is longer than the 255 bytes that AMQP allows for a name or key");
    check_text(key, option);
    require(is_utf8(key), option, "must be valid UTF-8");
}

inline void check_name(std::string_view name, std::string_view option) {
    require(!name.empty(), option, "must not have an empty name");
    check_key(name, option);
    // The broker strips them when it declares, and so would not find the name again.
    require(name.find_first_of("\r\n") == npos, option, "must not hold a line break");
}

inline void check_keys(const std::vector<std::string>& keys, std::string_view option) {
    for (const std::string& key : keys) {
        check_key(key, option);
    }
}

inline void check_arguments(const Table& arguments, const std::string& option) {
    std::size_t size = 0;
    std::set<std::string_view> names;
    for (const auto& [name, value] : arguments) {
        check_name(name, option);
        const std::string key = std::string{option}.append("[").append(name).append("]");
        require(names.insert(name).second, key, "is given twice");
        require(value.get_if<Table>() == nullptr && value.get_if<Array>() == nullptr, key,
                "is nested too deeply; an argument can only be a text, a number or a boolean");
        const auto* wide = value.get_if<double>();
        const auto* narrow = value.get_if<float>();
        require((wide == nullptr || std::isfinite(*wide)) && (narrow == nullptr || std::isfinite(*narrow)), key,
                "is NaN or infinite, for which the broker would close the connection");
        // At most ten bytes frame an entry.
        size += name.size() + value.text().value_or("").size() + 10;
        require(size <= largest_arguments, option, "is larger than 64 KiB, which is too large for one AMQP frame");
    }
}

/// What holds for every option of a type.
template <class T>
void check_range(std::string_view option, const T& value) {
    if constexpr (std::is_same_v<T, Duration>) {
        require(value >= Duration::zero(), option, "must not be negative");
    } else if constexpr (std::is_same_v<T, std::size_t>) {
        require(value > 0 || option == "max_body_bytes" || option == "claim_check_above", option, "must be at least 1");
    } else if constexpr (std::is_same_v<T, std::string>) {
        check_text(value, option);
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
        check_keys(value, option);
    } else if constexpr (std::is_same_v<T, Table>) {
        check_arguments(value, std::string{option});
    } else if constexpr (std::is_same_v<T, DeliveryMode>) {
        require(value == DeliveryMode::transient || value == DeliveryMode::persistent, option, "must be 1 or 2");
    } else if constexpr (std::is_enum_v<T>) {
        require(static_cast<std::size_t>(value) < names_of(value).size(), option,
                "is not one of the values that its enum defines");
    }
}

template <class T>
void check_range(std::string_view option, const std::optional<T>& value) {
    if (value) {
        check_range(option, *value);
    }
}

inline void check_connection(const ConnectionOptions& connection) {
    require(!connection.hosts.empty(), "hosts", "needs at least one host");
    for (const Host& host : connection.hosts) {
        require(is_host_name(host.name) || is_ipv6(host.name), "hosts",
                "takes host names and IP addresses, with no scheme, brackets or port in them");
        require(host.port != 0, "port", "must be from 1 to 65535");
    }
    check_text(connection.user, "user");
    check_text(connection.password, "password");
    require(connection.user.size() <= longest_dsn, "user", "is longer than 64 KiB");
    require(connection.password.size() <= longest_dsn, "password", "is longer than 64 KiB");
    check_name(connection.vhost, "vhost");
    require(std::in_range<std::uint16_t>(connection.heartbeat.count()), "heartbeat", "must be from 0 to 65535 seconds");
    check_key(connection.connection_name.value_or(""), "connection_name");
    require(connection.password_file.empty() || !connection.credentials, "password_file",
            "has no effect, since the program sets a credentials callback; remove one of them");
}

inline void check_tls(const TlsOptions& tls) {
    require(tls.verify || tls.allow_insecure_verify, "ssl_verify",
            "can be false only if the program sets allow_insecure_verify; for a private CA, set ssl_cacert instead");
    if (!tls.enabled) {
        constexpr std::string_view rule = "has no effect without TLS; use amqps-consoomer:// or ssl=1, or remove it";
        require(tls.cacert.empty(), "ssl_cacert", rule);
        require(tls.cert.empty(), "ssl_cert", rule);
        require(tls.key.empty(), "ssl_key", rule);
        require(tls.verify, "ssl_verify", rule);
    }
    require(tls.cert.empty() || !tls.key.empty(), "ssl_cert", "needs ssl_key too, which may name the same file");
    require(tls.key.empty() || !tls.cert.empty(), "ssl_key", "needs ssl_cert too, which may name the same file");
    check_text(tls.key_passphrase, "ssl_key_passphrase");
    require(tls.key_passphrase.empty() || !tls.key.empty(), "ssl_key_passphrase",
            "needs ssl_key, the file with the key that it decrypts");
    require(tls.sasl_method != SaslMethod::external || !tls.cert.empty(), "sasl_method",
            "is external, which logs in with a client certificate; use TLS, and set ssl_cert and ssl_key");
}

inline void check_exchange(const TopologyOptions& topology) {
    if (topology.exchange.empty()) {
        refuse("the exchange is required; end the DSN's path with it, as in /%2f/orders, or set topology.exchange");
    }
    check_name(topology.exchange, "exchange");
    const std::string& type = topology.exchange_type;
    check_name(type, "exchange_type");
    require(type == "direct" || type == "fanout" || type == "topic" || type == "headers" ||
                (type.starts_with("x-") && type.size() > 2),
            "exchange_type", "takes direct, fanout, topic, headers, or a plugin's type that starts with x-");
    for (const ExchangeBinding& binding : topology.exchange_bindings) {
        check_name(binding.target, "exchange_bindings[][target]");
        check_keys(binding.routing_keys, "exchange_bindings[][routing_keys]");
        require(binding.target != default_exchange_alias, "exchange_bindings[][target]",
                "cannot be amq.default, which is never bound");
    }
    if (uses_default_exchange(topology)) {
        constexpr std::string_view rule = "has no effect on amq.default, which is never declared or bound; remove it, "
                                          "or name another exchange";
        require(topology.exchange_arguments.empty(), "exchange_arguments", rule);
        require(topology.exchange_bindings.empty(), "exchange_bindings", rule);
        for (const QueueOptions& queue : queues_of(topology)) {
            require(queue.binding_keys == std::vector{topology.routing_key}, "binding_keys", rule);
            require(queue.binding_arguments.empty(), "binding_arguments", rule);
        }
    }
}

/// For a queue from `queues_of`.
inline void check_queue_type(const QueueOptions& queue) {
    const std::string subject = "queue " + in_quotes(queue.name);
    const std::string type{queue.arguments.text("x-queue-type").value_or("")};
    if (type.empty() && queue.arguments.contains("x-queue-type")) {
        refuse(subject + " has an x-queue-type that names no type; set queue_type to classic, quorum or stream");
    }
    const QueueFlags flags = queue.flags.value_or(QueueFlags{});
    if (flags.passive || (type != "quorum" && type != "stream")) {
        return;
    }
    const std::string start = subject + " has the queue_type " + type + ", which ";
    if (!flags.durable) {
        refuse(start + "must be durable; remove durable=0, or add 2 to its flags");
    }
    if (flags.exclusive || flags.auto_delete) {
        refuse(start + "cannot be exclusive or auto-delete; take 8 and 16 out of its queue_flags");
    }
    if (queue.arguments.contains("x-max-priority")) {
        refuse(start + "refuses x-max-priority; remove that argument, or use a classic queue");
    }
}

inline void check_stream_offset(const Options& options, const std::vector<QueueOptions>& queues) {
    if (!options.consume.stream_offset) {
        return;
    }
    const StreamOffset& offset = *options.consume.stream_offset;
    const auto* position = std::get_if<StreamPosition>(&offset);
    const auto* number = std::get_if<std::uint64_t>(&offset);
    const auto* time = std::get_if<Timestamp>(&offset);
    const auto* age = std::get_if<std::chrono::seconds>(&offset);
    require((position != nullptr && static_cast<std::size_t>(*position) < stream_positions.size()) ||
                (number != nullptr && std::in_range<std::int64_t>(*number)) ||
                (time != nullptr && time->seconds <= latest_timestamp) ||
                (age != nullptr && age->count() > 0 && std::in_range<std::uint32_t>(age->count())),
            "stream_offset", "is out of range; an offset is below 2^63, and an age from 1 second to 136 years");
    require(!options.consume.consumer_arguments.contains("x-stream-offset"), "stream_offset",
            "is also given as consumer_arguments[x-stream-offset]; remove that");
    require(std::ranges::any_of(queues, is_stream), "stream_offset",
            "is only for streams, and no queue is one; set queue and queue_type=stream, or remove it");
}

inline void check_no_queue_settings(const Options& options) {
    const TopologyOptions& topology = options.topology;
    constexpr std::string_view rule = "has no effect without a queue; set queue or queues, or remove it";
    require(topology.binding_keys.empty(), "binding_keys", rule);
    require(topology.binding_arguments.empty(), "binding_arguments", rule);
    require(topology.queue_arguments.empty(), "queue_arguments", rule);
    require(topology.queue_flags == QueueFlags{}, "queue_flags", rule);
    require(!topology.queue_type, "queue_type", rule);
    require(options.consume.consumer_arguments.empty(), "consumer_arguments", rule);
}

inline void check_partitions(const TopologyOptions& topology, const std::vector<QueueOptions>& queues) {
    require(*topology.partitions <= most_partitions, "partitions", "must be from 1 to 256");
    require(!topology.queue.empty() && topology.queues.empty(), "partitions",
            "splits a single queue; name it with the option queue, and remove the option queues");
    require(!uses_default_exchange(topology), "partitions",
            "cannot be used with amq.default, which has no bindings; name another exchange");
    require(!is_stream(queues.front()) && !topology.queue_flags.exclusive && !topology.queue_flags.auto_delete,
            "partitions",
            "cannot be used with a stream, exclusive or auto-delete queue, because consumers must be able to take a "
            "queue over from one another");
    check_name(partition_exchange_of(topology), "queue");
}

inline void check_queues(const Options& options) {
    const TopologyOptions& topology = options.topology;
    check_key(topology.routing_key, "routing_key");
    require(!topology.queue_type || !topology.queue_arguments.contains("x-queue-type") ||
                topology.queue_arguments.text("x-queue-type") == name_of(*topology.queue_type),
            "queue_type", "contradicts queue_arguments[x-queue-type]; keep one of them");

    const std::vector<QueueOptions> queues = queues_of(topology);
    if (topology.partitions) {
        check_partitions(topology, queues);
    }
    std::set<std::string_view> names;
    for (const QueueOptions& queue : queues) {
        check_name(queue.name, topology.queues.empty() ? "queue" : "queues");
        const std::string option = "queues[" + queue.name + ']';
        require(names.insert(queue.name).second, option, "is given twice; keep one");
        for_each_option(queue, [&option](std::string_view name, const auto& field) {
            check_range(option + '[' + std::string{name} + ']', field);
        });
        check_queue_type(queue);
    }
    if (queues.empty()) {
        check_no_queue_settings(options);
    }
    require(options.consume.max_unacked_messages <= largest_prefetch * std::max(queues.size(), std::size_t{1}),
            "max_unacked_messages", "must be at most 65535 for each queue");
    check_stream_offset(options, queues);
}

inline void check_delay(const Options& options) {
    const DelayOptions& delay = options.delay;
    if (delay.exchange_name) {
        check_name(*delay.exchange_name, "delay.exchange_name");
        require(!delay.exchange_name->starts_with("amq."), "delay.exchange_name",
                "must not start with 'amq.', which the broker reserves");
        require(*delay.exchange_name != options.topology.exchange, "delay.exchange_name",
                "must differ from the exchange");
    }
    if (!delay.symfony_exchange.empty()) {
        check_name(delay.symfony_exchange, "delay.symfony_exchange");
        require(delay.symfony_exchange != delay_exchange_of(options), "delay.exchange_name",
                "must differ from Symfony's delay exchange, which has another type");
    }
    require(delay.queue_type != QueueType::stream, "delay.queue_type",
            "takes classic or quorum; a stream cannot pass a message on when its delay ends");

    constexpr std::string_view option = "delay.queue_name_pattern";
    const std::string_view pattern = delay.queue_name_pattern;
    check_name(pattern, option);
    require(has(pattern, "{delay}"), option, "must hold {delay}, so that each delay has a queue of its own");
    require(!pattern.starts_with("amq."), option, "must not start with 'amq.', which the broker reserves");
    for (std::size_t at = pattern.find('{'); at != npos; at = pattern.find('{', at + 1)) {
        const std::string_view rest = pattern.substr(at);
        require(rest.starts_with("{delay}") || rest.starts_with("{exchange}") || rest.starts_with("{queue}"), option,
                "has an unknown placeholder; there are {delay}, {exchange} and {queue}");
    }
}

inline void check_options(const Options& options) {
    for_each_option(options,
                    [](std::string_view name, const auto& field, auto... /*unit*/) { check_range(name, field); });
    check_connection(options.connection);
    check_tls(options.tls);
    require(options.tls.sasl_method != SaslMethod::external || !has_changing_credentials(options.connection),
            "sasl_method",
            "is external, which sends no password; remove it, or password_file and the credentials callback");
    check_exchange(options.topology);
    check_queues(options);
    check_key(options.publish.default_publish_routing_key, "default_publish_routing_key");
    check_delay(options);
    if (!options.claim_check.url.empty()) {
        read_store_url(options.claim_check.url);
    }
}

} // namespace consoomer::detail::dsn
