#pragma once

#include <consoomer/options.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// What the options mean once their defaults, which depend on one another, are filled in.
namespace consoomer::detail {

inline constexpr std::string_view default_exchange_alias = "amq.default";

inline std::uint16_t port_of(const Host& host, const TlsOptions& tls) {
    return host.port.value_or(tls.enabled ? 5671 : 5672);
}

inline bool has_changing_credentials(const ConnectionOptions& connection) {
    return connection.credentials || !connection.password_file.empty();
}

/// The default allows for Kubernetes, which takes over a minute to bring a changed secret to a pod.
inline Duration login_retry_timeout_of(const ConnectionOptions& connection, const TlsOptions& tls) {
    const bool can_change = has_changing_credentials(connection) || !tls.cert.empty();
    return connection.login_retry_timeout.value_or(std::chrono::minutes{can_change ? 2 : 0});
}

inline bool uses_default_exchange(const TopologyOptions& topology) {
    return topology.exchange == default_exchange_alias;
}

inline bool send_waits_for_confirm(const PublishOptions& publish) {
    return publish.publisher_confirms.value_or(publish.confirm_timeout.value_or(Duration::zero()) > Duration::zero());
}

/// Zero means no limit.
inline Duration confirm_timeout_of(const PublishOptions& publish) {
    return publish.confirm_timeout.value_or(std::chrono::seconds{30});
}

inline std::string delay_exchange_of(const Options& options) {
    const std::string& exchange = options.topology.exchange;
    // The broker reserves names that start with "amq.".
    return options.delay.exchange_name.value_or((exchange.starts_with("amq.") ? "consoomer." : "") + exchange +
                                                ".delay");
}

inline QueueType delay_queue_type_of(const Options& options) {
    return options.delay.queue_type.value_or(options.topology.durable ? QueueType::quorum : QueueType::classic);
}

constexpr std::string_view name_of(QueueType type) {
    switch (type) {
    case QueueType::quorum:
        return "quorum";
    case QueueType::stream:
        return "stream";
    case QueueType::classic:
        break;
    }
    return "classic";
}

inline constexpr std::size_t most_partitions = 256;

/// Partitions that name no binding key take every key, which a direct exchange cannot give them.
inline std::string exchange_type_of(const TopologyOptions& topology) {
    const bool takes_all = topology.partitions && topology.binding_keys.empty() && topology.routing_key.empty();
    return takes_all && topology.exchange_type == "direct" ? "fanout" : topology.exchange_type;
}

/// The consistent-hash exchange between the transport's exchange and its partitions.
inline std::string partition_exchange_of(const TopologyOptions& topology) {
    return topology.queue + ".partitions";
}

/// They are quorum queues where they can be, since only those pass to a consumer of higher priority.
inline std::vector<QueueOptions> partitions_of(QueueOptions whole, std::size_t count) {
    whole.arguments.set("x-single-active-consumer", true);
    if (!whole.arguments.contains("x-queue-type") && !whole.arguments.contains("x-max-priority") &&
        whole.flags == QueueFlags{.durable = true}) {
        whole.arguments.set("x-queue-type", "quorum");
    }
    // Each handover counts against RabbitMQ 4's limit of 20, for every prefetched message.
    if (whole.arguments.text("x-queue-type") == "quorum" && !whole.arguments.contains("x-delivery-limit")) {
        whole.arguments.set("x-delivery-limit", std::int32_t{1'000'000'000});
    }
    std::vector<QueueOptions> queues((std::min)(count, most_partitions), whole);
    for (std::size_t i = 0; i < queues.size(); ++i) {
        queues[i].name += "." + std::to_string(i);
    }
    return queues;
}

/// The transport's queues, each with all its binding keys, arguments and flags.
inline std::vector<QueueOptions> queues_of(const TopologyOptions& topology) {
    std::vector<QueueOptions> queues = topology.queues;
    if (queues.empty() && !topology.queue.empty()) {
        queues.push_back({.name = topology.queue});
    }
    for (QueueOptions& queue : queues) {
        if (queue.binding_keys.empty()) {
            queue.binding_keys =
                topology.binding_keys.empty() ? std::vector{topology.routing_key} : topology.binding_keys;
        }
        if (queue.binding_arguments.empty()) {
            queue.binding_arguments = topology.binding_arguments;
        }
        for (const auto& [name, value] : topology.queue_arguments) {
            if (!queue.arguments.contains(name)) {
                queue.arguments.set(name, value);
            }
        }
        if (topology.queue_type && !queue.arguments.contains("x-queue-type")) {
            queue.arguments.set("x-queue-type", name_of(*topology.queue_type));
        }
        QueueFlags flags = queue.flags.value_or(topology.queue_flags);
        flags.durable = flags.durable || topology.durable;
        queue.flags = flags;
    }
    return topology.partitions && queues.size() == 1 ? partitions_of(queues.front(), *topology.partitions) : queues;
}

/// For a queue from `queues_of`.
inline bool is_stream(const QueueOptions& queue) {
    return queue.arguments.text("x-queue-type") == "stream";
}

/// For a queue from `queues_of`.
inline bool has_single_active_consumer(const QueueOptions& queue) {
    const Field* flag = queue.arguments.find("x-single-active-consumer");
    return flag != nullptr && *flag == Field{true} && !is_stream(queue);
}

} // namespace consoomer::detail
