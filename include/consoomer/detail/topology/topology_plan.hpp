#pragma once

#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/detail/text.hpp>
#include <consoomer/options.hpp>

#include <string>
#include <utility>
#include <vector>

namespace consoomer::detail {

/// One request about the broker's topology.
struct Declaration {
    enum class Kind { exchange, queue, queue_binding, exchange_binding, purge, queue_unbinding, queue_deletion };

    Kind kind = Kind::exchange;
    /// For a binding, its destination.
    std::string name{};
    std::string exchange_type{};
    /// For a binding.
    std::string source{};
    std::string routing_key{};
    Table arguments{};
    bool passive = false;
    bool durable = false;
    bool exclusive = false;
    bool auto_delete = false;
    bool internal = false;
};

using Declarations = std::vector<Declaration>;

/// For an error message.
inline std::string describe(const Declaration& step) {
    const std::string name = in_quotes(step.name);
    const std::string verb = step.passive ? "looking up " : "declaring ";
    switch (step.kind) {
    case Declaration::Kind::exchange:
        return verb + "exchange " + name;
    case Declaration::Kind::queue:
        return verb + "queue " + name;
    case Declaration::Kind::queue_binding:
        return "binding queue " + name + " to exchange " + in_quotes(step.source);
    case Declaration::Kind::exchange_binding:
        return "binding exchange " + name + " to exchange " + in_quotes(step.source);
    case Declaration::Kind::queue_unbinding:
        return "unbinding queue " + name + " from exchange " + in_quotes(step.source);
    case Declaration::Kind::queue_deletion:
        return "deleting queue " + name;
    case Declaration::Kind::purge:
        break;
    }
    return "purging queue " + name;
}

inline Declaration exchange_declaration(const TopologyOptions& topology) {
    const ExchangeFlags& flags = topology.exchange_flags;
    return {.kind = Declaration::Kind::exchange,
            .name = topology.exchange,
            .exchange_type = exchange_type_of(topology),
            .arguments = topology.exchange_arguments,
            // The broker's own exchanges exist already, and may not be declared.
            .passive = flags.passive || topology.exchange.starts_with("amq."),
            .durable = flags.durable || topology.durable,
            .auto_delete = flags.auto_delete,
            .internal = flags.internal};
}

/// For a queue from `queues_of`.
inline Declaration queue_declaration(const QueueOptions& queue) {
    const QueueFlags flags = queue.flags.value_or(QueueFlags{});
    return {.kind = Declaration::Kind::queue,
            .name = queue.name,
            .arguments = queue.arguments,
            .passive = flags.passive,
            .durable = flags.durable,
            .exclusive = flags.exclusive,
            .auto_delete = flags.auto_delete};
}

inline Declaration queue_lookup(std::string name) {
    return {.kind = Declaration::Kind::queue, .name = std::move(name), .passive = true};
}

inline Declaration exchange_lookup(std::string name) {
    return {.name = std::move(name), .exchange_type = "direct", .passive = true};
}

/// The exchange and what feeds it.
inline Declarations exchange_plan(const TopologyOptions& topology) {
    if (uses_default_exchange(topology)) {
        return {};
    }
    Declarations steps{exchange_declaration(topology)};
    for (const ExchangeBinding& binding : topology.exchange_bindings) {
        for (const std::string& key :
             binding.routing_keys.empty() ? std::vector<std::string>(1) : binding.routing_keys) {
            steps.push_back({.kind = Declaration::Kind::exchange_binding,
                             .name = topology.exchange,
                             .source = binding.target,
                             .routing_key = key,
                             .arguments = binding.arguments});
        }
    }
    return steps;
}

/// The exchange, the queues and their bindings.
inline Declarations full_plan(const TopologyOptions& topology) {
    Declarations steps = exchange_plan(topology);
    const auto bind = [&](Declaration::Kind kind, const std::string& destination, const QueueOptions& queue) {
        for (const std::string& key : queue.binding_keys) {
            steps.push_back({.kind = kind,
                             .name = destination,
                             .source = topology.exchange,
                             .routing_key = key,
                             .arguments = queue.binding_arguments});
        }
    };
    const std::vector<QueueOptions> queues = queues_of(topology);
    const std::string hash_exchange = partition_exchange_of(topology);
    if (topology.partitions) {
        steps.push_back(
            {.name = hash_exchange, .exchange_type = "x-consistent-hash", .durable = queues.front().flags->durable});
    }
    for (const QueueOptions& queue : queues) {
        steps.push_back(queue_declaration(queue));
        if (topology.partitions) { // the key of such a binding is the queue's weight
            steps.push_back({.kind = Declaration::Kind::queue_binding,
                             .name = queue.name,
                             .source = hash_exchange,
                             .routing_key = "1"});
        } else if (!uses_default_exchange(topology)) {
            bind(Declaration::Kind::queue_binding, queue.name, queue);
        }
    }
    if (topology.partitions) { // last, so that no message is hashed over only some of them
        bind(Declaration::Kind::exchange_binding, hash_exchange, queues.front());
    }
    return steps;
}

/// What `setup()` declares. Symfony without `auto_setup` counts on its delay exchange being there.
inline Declarations setup_plan(const Options& options) {
    Declarations steps = full_plan(options.topology);
    if (const std::string& name = options.delay.symfony_exchange; !name.empty() && name != options.topology.exchange) {
        steps.push_back(
            {.name = name, .exchange_type = "direct", .passive = name.starts_with("amq."), .durable = true});
    }
    return steps;
}

} // namespace consoomer::detail
