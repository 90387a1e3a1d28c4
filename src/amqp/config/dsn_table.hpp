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

template <Is<Options> Group, class Visit>
void for_each_option(Group& options, const Visit& visit) {
    auto& connection = options.connection;
    visit("timeout", connection.read_timeout);
    visit("read_timeout", connection.read_timeout);
    visit("connect_timeout", connection.connect_timeout);
    visit("rpc_timeout", connection.rpc_timeout);
    visit("write_timeout", connection.write_timeout);
    visit("heartbeat", connection.heartbeat);
    visit("persistent", connection.persistent);
    visit("connection_name", connection.connection_name);
    visit("password_file", connection.password_file);
    visit("login_retry_timeout", connection.login_retry_timeout);

    auto& tls = options.tls;
    visit("ssl", tls.enabled);
    visit("ssl_cacert", tls.cacert);
    visit("ssl_cert", tls.cert);
    visit("ssl_key", tls.key);
    visit("ssl_verify", tls.verify);
    visit("sasl_method", tls.sasl_method);

    auto& topology = options.topology;
    visit("exchange_type", topology.exchange_type);
    visit("exchange_arguments", topology.exchange_arguments);
    visit("durable", topology.durable);
    visit("exchange_flags", topology.exchange_flags);
    visit("queue_flags", topology.queue_flags);
    visit("queue", topology.queue);
    visit("routing_key", topology.routing_key);
    visit("binding_keys", topology.binding_keys);
    visit("binding_arguments", topology.binding_arguments);
    visit("queue_arguments", topology.queue_arguments);
    visit("queue_type", topology.queue_type);
    visit("queues", topology.queues);
    visit("partitions", topology.partitions);
    visit("exchange_bindings", topology.exchange_bindings);
    visit("auto_setup", topology.auto_setup);
    visit("declare_queues_on_send", topology.declare_queues_on_send);
    visit("redeclare_on_reconnect", topology.redeclare_on_reconnect);

    auto& consume = options.consume;
    visit("max_unacked_messages", consume.max_unacked_messages);
    visit("batch_size", consume.batch_size);
    visit("max_body_bytes", consume.max_body_bytes);
    visit("consumer_arguments", consume.consumer_arguments);
    visit("stream_offset", consume.stream_offset);

    auto& publish = options.publish;
    visit("default_publish_routing_key", publish.default_publish_routing_key);
    visit("publisher_confirms", publish.publisher_confirms);
    visit("confirm_timeout", publish.confirm_timeout);
    visit("mandatory", publish.mandatory);
    visit("delivery_mode", publish.delivery_mode);
    visit("max_unconfirmed", publish.max_unconfirmed);

    auto& delay = options.delay;
    visit("delay.exchange_name", delay.exchange_name);
    visit("delay.queue_name_pattern", delay.queue_name_pattern);
    visit("delay.max_tracked_queues", delay.max_tracked_queues);
    visit("delay.queue_type", delay.queue_type);
    visit("delay.strategy", delay.strategy);
    visit("delay.symfony_exchange", delay.symfony_exchange);

    auto& claim_check = options.claim_check;
    visit("claim_check", claim_check.url);
    visit("claim_check_above", claim_check.above);
    visit("claim_check_timeout", claim_check.timeout);

    auto& retry = options.retry;
    visit("retry", retry.enabled);
    visit("retry_count", retry.count);
    visit("retry_delay", retry.delay, InMicroseconds{});
    visit("retry_max_delay", retry.max_delay, InMicroseconds{});
    visit("retry_backoff", retry.backoff);
    visit("retry_jitter", retry.jitter);
    visit("retry_circuit_breaker", retry.circuit_breaker.enabled);
    visit("retry_circuit_breaker_threshold", retry.circuit_breaker.threshold);
    visit("retry_circuit_breaker_timeout", retry.circuit_breaker.timeout);
    visit("retry_circuit_breaker_success_threshold", retry.circuit_breaker.success_threshold);
}

/// Left out of the list above, so that nothing prints it.
inline constexpr std::string_view passphrase_option = "ssl_key_passphrase";

template <Is<QueueOptions> Group, class Visit>
void for_each_option(Group& queue, const Visit& visit) {
    visit("binding_keys", queue.binding_keys);
    visit("binding_arguments", queue.binding_arguments);
    visit("arguments", queue.arguments);
    visit("flags", queue.flags);
}

template <Is<ExchangeBinding> Group, class Visit>
void for_each_option(Group& binding, const Visit& visit) {
    visit("target", binding.target);
    visit("routing_keys", binding.routing_keys);
    visit("arguments", binding.arguments);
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
