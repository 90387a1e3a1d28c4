#pragma once

#include "dsn_values.hpp"
#include <consoomer/options.hpp>

#include <concepts>
#include <string_view>
#include <type_traits>
#include <vector>

// Every option's DSN name and its field. Parsing, suggestions, printing and range checks all go by these lists.
namespace consoomer::detail::dsn {

template <class T, class Group>
concept Is = std::same_as<std::remove_const_t<T>, Group>;

template <Is<Options> Group, class TakeCall>
void for_each_option(Group& options, const TakeCall& call) {
    auto& connection = options.connection;
    call("timeout", connection.read_timeout);
    call("read_timeout", connection.read_timeout);
    call("connect_timeout", connection.connect_timeout);
    call("rpc_timeout", connection.rpc_timeout);
    call("write_timeout", connection.write_timeout);
    call("heartbeat", connection.heartbeat);
    call("persistent", connection.persistent);
    call("connection_name", connection.connection_name);

    auto& tls = options.tls;
    call("ssl", tls.enabled);
    call("ssl_cacert", tls.cacert);
    call("ssl_cert", tls.cert);
    call("ssl_key", tls.key);
    call("ssl_verify", tls.verify);
    call("sasl_method", tls.sasl_method);

    auto& topology = options.topology;
    call("exchange_type", topology.exchange_type);
    call("exchange_arguments", topology.exchange_arguments);
    call("durable", topology.durable);
    call("exchange_flags", topology.exchange_flags);
    call("queue_flags", topology.queue_flags);
    call("queue", topology.queue);
    call("routing_key", topology.routing_key);
    call("binding_keys", topology.binding_keys);
    call("binding_arguments", topology.binding_arguments);
    call("queue_arguments", topology.queue_arguments);
    call("queue_type", topology.queue_type);
    call("queues", topology.queues);
    call("exchange_bindings", topology.exchange_bindings);
    call("auto_setup", topology.auto_setup);
    call("declare_queues_on_send", topology.declare_queues_on_send);
    call("redeclare_on_reconnect", topology.redeclare_on_reconnect);

    auto& consume = options.consume;
    call("max_unacked_messages", consume.max_unacked_messages);
    call("batch_size", consume.batch_size);
    call("max_body_bytes", consume.max_body_bytes);
    call("consumer_arguments", consume.consumer_arguments);
    call("stream_offset", consume.stream_offset);

    auto& publish = options.publish;
    call("default_publish_routing_key", publish.default_publish_routing_key);
    call("publisher_confirms", publish.publisher_confirms);
    call("confirm_timeout", publish.confirm_timeout);
    call("mandatory", publish.mandatory);
    call("delivery_mode", publish.delivery_mode);
    call("max_unconfirmed", publish.max_unconfirmed);

    auto& delay = options.delay;
    call("delay.exchange_name", delay.exchange_name);
    call("delay.queue_name_pattern", delay.queue_name_pattern);
    call("delay.max_tracked_queues", delay.max_tracked_queues);
    call("delay.queue_type", delay.queue_type);
    call("delay.strategy", delay.strategy);
    call("delay.symfony_exchange", delay.symfony_exchange);

    auto& retry = options.retry;
    call("retry", retry.enabled);
    call("retry_count", retry.count);
    call("retry_delay", retry.delay, InMicroseconds{});
    call("retry_max_delay", retry.max_delay, InMicroseconds{});
    call("retry_backoff", retry.backoff);
    call("retry_jitter", retry.jitter);
    call("retry_circuit_breaker", retry.circuit_breaker.enabled);
    call("retry_circuit_breaker_threshold", retry.circuit_breaker.threshold);
    call("retry_circuit_breaker_timeout", retry.circuit_breaker.timeout);
    call("retry_circuit_breaker_success_threshold", retry.circuit_breaker.success_threshold);
}

/// Left out of the list above, so that nothing prints it.
inline constexpr std::string_view passphrase_option = "ssl_key_passphrase";

template <Is<QueueOptions> Group, class TakeCall>
void for_each_option(Group& queue, const TakeCall& call) {
    call("binding_keys", queue.binding_keys);
    call("binding_arguments", queue.binding_arguments);
    call("arguments", queue.arguments);
    call("flags", queue.flags);
}

template <Is<ExchangeBinding> Group, class TakeCall>
void for_each_option(Group& binding, const TakeCall& call) {
    call("target", binding.target);
    call("routing_keys", binding.routing_keys);
}

template <class Group>
std::vector<std::string_view> option_names() {
    std::vector<std::string_view> names;
    const Group group;
    for_each_option(group, [&names](std::string_view name, const auto&... /*field*/) { names.push_back(name); });
    if constexpr (Is<Group, Options>) {
        names.push_back(passphrase_option);
    }
    return names;
}

} // namespace consoomer::detail::dsn
