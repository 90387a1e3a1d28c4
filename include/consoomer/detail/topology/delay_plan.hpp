#pragma once

#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/detail/config/message_limits.hpp>
#include <consoomer/detail/protocol/route_headers.hpp>
#include <consoomer/detail/topology/topology_plan.hpp>
#include <consoomer/options.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace consoomer::detail {

/// The way that one delayed message takes.
struct DelayRoute {
    std::chrono::milliseconds delay{0};
    /// Where it is published.
    std::string exchange{};
    /// The queue that it waits in; empty on the ladder.
    std::string waiting_queue{};
    /// The one queue that it is for; empty if it is for the transport's exchange.
    std::string target_queue{};
    /// The highest level that it waits at; 0 off the ladder.
    unsigned top_level = 0;
    /// It waits apart from messages of normal priority.
    bool high_priority = false;
    /// The queue that gives it back its routing key after the wait, if there is one, and that key.
    std::string key_queue{};
    std::string routing_key{};

    /// The header that names its first queue.
    [[nodiscard]] std::string entry_header() const {
        return std::string{key_queue.empty() ? route_header::delay_queue : route_header::keyed_delay_queue};
    }
};

/// The names, headers and declarations of delays. docs/architecture.md draws the topology. Brokers store all of this,
/// so a name or an argument cannot change without a migration.
class DelayPlan {
public:
    explicit DelayPlan(const Options& options)
        : exchange_{options.topology.exchange}, entry_{delay_exchange_of(options)}, exit_{entry_ + ".out"},
          pattern_{options.delay.queue_name_pattern}, ladder_{options.delay.strategy == DelayStrategy::ladder},
          quorum_{delay_queue_type_of(options) == QueueType::quorum}, durable_{quorum_ || options.topology.durable},
          routes_by_key_{options.topology.partitions ||
                         (options.topology.exchange_type != "fanout" && options.topology.exchange_type != "headers")} {}

    /// The lowest priority that RabbitMQ 4's quorum queues serve first. They expire only the message that they would
    /// serve next, so a later one of that priority would hold back those that are due.
    static constexpr int high_priority = 5;

    [[nodiscard]] bool is_transient() const noexcept { return !durable_; }

    /// For a positive delay. Adds the steering headers. Throws `InvalidArgument`.
    [[nodiscard]] DelayRoute route(std::chrono::milliseconds delay, std::string_view routing_key,
                                   std::string target_queue, int priority, Headers& headers) const {
        if (delay > longest_ttl) {
            throw InvalidArgument{"a delay of " + std::to_string(delay.count()) +
                                  " ms is above the broker's limit of " + std::to_string(longest_ttl.count()) +
                                  " ms (ten years)"};
        }
        check_length("with delay.exchange_name, the exchange name", relay_name());
        DelayRoute route{.delay = delay,
                         .exchange = entry_,
                         .target_queue = std::move(target_queue),
                         .high_priority = quorum_ && priority >= high_priority};
        if (ladder_) {
            climb(route, headers);
        } else {
            route.waiting_queue = route.target_queue.empty() ? queue_name(delay, routing_key)
                                                             : queue_name(delay, "") + "@" + route.target_queue;
            check_length("with delay.queue_name_pattern, the queue name", route.waiting_queue);
            if (route.high_priority && route.waiting_queue.size() + high_suffix.size() <= longest_name) {
                route.waiting_queue += high_suffix;
            }
            // Setting the key again would drop the further keys that these two headers name.
            if (route.target_queue.empty() && !headers.contains("CC") && !headers.contains("BCC")) {
                choose_key_queue(route, routing_key);
            }
            headers.set(route.entry_header(), route.waiting_queue);
        }
        if (!route.key_queue.empty()) {
            headers.set(std::string{route_header::to_keys}, exchange_);
            headers.set(std::string{route_header::key_queue}, route.key_queue);
        } else if (route.target_queue.empty()) {
            headers.set(std::string{route_header::to_exchange}, exchange_);
        } else if (ladder_) {
            headers.set(std::string{route_header::to_queue}, route.target_queue);
        }
        return route;
    }

    /// Whether the message leaves through the exit exchange, and not straight from its queue to its target.
    [[nodiscard]] bool uses_exit(const DelayRoute& route) const { return ladder_ || route.target_queue.empty(); }

    /// A quorum queue holds on to what it cannot hand on, and stalls at 32 such messages. The discard queue takes
    /// everything and keeps nothing, so that a message with no route counts as handed on. It dead-letters to an
    /// exchange that does not exist, or a policy would name one. The first release's `.sink` does not, and so is
    /// unbound.
    void add_exit(Declarations& steps) const {
        steps.push_back(exchange(exit_, "headers", {}));
        if (quorum_) {
            steps.push_back(queue(discard_name(), {{"x-queue-type", "quorum"},
                                                   {"x-message-ttl", 0},
                                                   {"x-dead-letter-exchange", entry_ + ".nowhere"},
                                                   {"x-dead-letter-strategy", "at-most-once"}}));
            steps.push_back(binding(Declaration::Kind::queue_binding, discard_name(), exit_, {}));
            steps.push_back(binding(Declaration::Kind::queue_unbinding, entry_ + ".sink", exit_, {}));
        }
    }

    /// The way from the exit to the transport's exchange. A binding would vanish if that exchange were deleted and
    /// declared again; an alternate exchange is only a name, and survives.
    void add_way_to_exchange(Declarations& steps) const {
        steps.push_back(exchange_lookup(exchange_));
        steps.push_back(exchange(relay_name(), "fanout", {{"alternate-exchange", exchange_}}));
        steps.push_back(binding(Declaration::Kind::exchange_binding, relay_name(), exit_,
                                {{std::string{route_header::to_exchange}, exchange_}}));
    }

    void add_way_to_queue(Declarations& steps, const std::string& target) const {
        steps.push_back(
            binding(Declaration::Kind::queue_binding, target, exit_, {{std::string{route_header::to_queue}, target}}));
    }

    /// The queue of one delay, under `name`. Its binding holds the whole name, so no other queue gets a copy.
    void add_waiting_queue(Declarations& steps, const DelayRoute& route, const std::string& name) const {
        Table arguments = expiry(route.delay.count(), route.target_queue.empty() ? exit_ : "");
        if (!route.target_queue.empty()) {
            arguments.set("x-dead-letter-routing-key", route.target_queue);
        }
        if (!route.key_queue.empty()) {
            add_key_queue(steps, route);
        }
        add_queue_behind_entry(steps, name, std::move(arguments), route.entry_header());
    }

    /// A message waits 2^level ms here if it has this level's header, and then or otherwise goes one level down.
    void add_level(Declarations& steps, unsigned level, bool high) const {
        const std::string name = level_name(level);
        const std::string below = level > 1 ? level_name(level - 1) : exit_;
        steps.push_back(exchange(name, "headers", {{"alternate-exchange", below}}));
        add_queue_behind_entry(steps, level_queue(level, high), expiry(std::int64_t{1} << level, below),
                               std::string{route_header::delay_queue});
        steps.push_back(binding(Declaration::Kind::queue_binding, level_queue(level, high), name,
                                {{route_header::ladder_level(level, high), true}}));
    }

    /// What a user who may not declare can make sure of. A route's first queue is declared last, so it vouches for the
    /// rest, but for what other transports and queues do not share. A binding cannot be looked up, only made again.
    [[nodiscard]] Declarations checks_of_existing(const DelayRoute& route, const std::string& name) const {
        Declarations steps{queue_lookup(ladder_ ? level_queue(route.top_level, route.high_priority) : name)};
        if (route.target_queue.empty()) {
            steps.push_back(exchange_lookup(route.key_queue.empty() ? relay_name() : keys_name()));
        } else if (ladder_) {
            add_way_to_queue(steps, route.target_queue);
        }
        return steps;
    }

    /// The name to use when another transport's delay queue has this one already, as exchange "a_b" with key "c" and
    /// exchange "a" with key "b_c" would have it.
    [[nodiscard]] std::string other_name(const std::string& name) const {
        std::uint32_t hash = 2166136261U; // FNV-1a, which is the same in every build
        for (const char c : entry_) {
            hash = (hash ^ static_cast<unsigned char>(c)) * 16777619U;
        }
        return name.substr(0, longest_name - 11) + "~" + std::to_string(hash);
    }

private:
    static constexpr std::string_view high_suffix = "~high";

    /// The entry has no alternate exchange, so the broker returns a message whose first queue has been deleted.
    void add_queue_behind_entry(Declarations& steps, const std::string& name, Table arguments,
                                std::string header) const {
        steps.push_back(exchange(entry_, "headers", {}));
        steps.push_back(queue(name, std::move(arguments)));
        steps.push_back(binding(Declaration::Kind::queue_binding, name, entry_, {{std::move(header), name}}));
    }

    /// A policy's `dead-letter-routing-key` replaces the key of what leaves a waiting queue, whose arguments cannot
    /// change. So the message then passes a queue that sets the key again, unless that takes more queues than there are
    /// keys in the names of the waiting queues already.
    void choose_key_queue(DelayRoute& route, std::string_view key) const {
        std::string name = relay_name().append("~key.").append(key);
        if (routes_by_key_ && pattern_.find("{queue}") != std::string::npos && name.size() < longest_name) {
            route.key_queue = std::move(name);
            route.routing_key = key;
        }
    }

    /// If the key's queue is deleted, its messages go on to the exchange without it.
    void add_key_queue(Declarations& steps, const DelayRoute& route) const {
        using Kind = Declaration::Kind;
        const std::string keyed = relay_name() + "~keyed";
        steps.push_back(exchange(keyed, "fanout", {}));
        steps.push_back(binding(Kind::exchange_binding, relay_name(), keyed, {}));
        if (quorum_) {
            steps.push_back(binding(Kind::queue_binding, discard_name(), keyed, {}));
        }
        Table arguments = expiry(0, keyed);
        arguments.set("x-dead-letter-routing-key", route.routing_key);
        steps.push_back(queue(route.key_queue, std::move(arguments)));
        steps.push_back(exchange(keys_name(), "headers", {{"alternate-exchange", relay_name()}}));
        steps.push_back(binding(Kind::queue_binding, route.key_queue, keys_name(),
                                {{std::string{route_header::key_queue}, route.key_queue}}));
        steps.push_back(
            binding(Kind::exchange_binding, keys_name(), exit_, {{std::string{route_header::to_keys}, exchange_}}));
    }

    /// There is no level for 1 ms: an odd delay is rounded up, and 32 queues then reach seven weeks.
    void climb(DelayRoute& route, Headers& headers) const {
        const auto bits = static_cast<std::uint64_t>(route.delay.count() + (route.delay.count() % 2));
        for (unsigned level = 1; (bits >> level) != 0; ++level) {
            if (((bits >> level) & 1U) != 0) {
                headers.set(route_header::ladder_level(level, route.high_priority), true);
                route.top_level = level;
            }
        }
        std::string first_queue = level_queue(route.top_level, route.high_priority);
        check_length("with delay.exchange_name, the queue name", first_queue);
        headers.set(std::string{route_header::delay_queue}, std::move(first_queue));
    }

    [[nodiscard]] std::string queue_name(std::chrono::milliseconds delay, std::string_view key) const {
        constexpr std::string_view allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
        std::string name;
        for (std::string_view rest = pattern_; !rest.empty();) {
            const auto takes = [&rest](std::string_view placeholder) {
                const bool found = rest.starts_with(placeholder);
                rest.remove_prefix(found ? placeholder.size() : 0);
                return found;
            };
            if (takes("{delay}")) {
                name += std::to_string(delay.count());
            } else if (takes("{exchange}")) {
                name += exchange_;
            } else if (takes("{queue}")) {
                if (key.find_first_not_of(allowed) != std::string_view::npos) {
                    throw InvalidArgument{"routing key " + in_quotes(key) +
                                          " becomes part of a delay queue's name, so it may hold only A-Za-z0-9._-; or "
                                          "leave {queue} out of delay.queue_name_pattern"};
                }
                name += key;
            } else {
                name += rest.front();
                rest.remove_prefix(1);
            }
        }
        return name;
    }

    [[nodiscard]] std::string relay_name() const { return entry_ + ".to." + exchange_; }

    [[nodiscard]] std::string keys_name() const { return relay_name() + "~keys"; }
    [[nodiscard]] std::string discard_name() const { return entry_ + ".discard"; }

    [[nodiscard]] std::string level_queue(unsigned level, bool high) const {
        return level_name(level).append(high ? high_suffix : "");
    }

    [[nodiscard]] std::string level_name(unsigned level) const {
        return entry_ + (level < 10 ? ".level0" : ".level") + std::to_string(level);
    }

    /// No `x-expires`: publishing does not renew it, and an expiring queue takes its messages along.
    [[nodiscard]] Table expiry(std::int64_t milliseconds, const std::string& next_exchange) const {
        Table arguments{{"x-queue-type", quorum_ ? "quorum" : "classic"},
                        {"x-message-ttl", milliseconds},
                        {"x-dead-letter-exchange", next_exchange}};
        if (quorum_) {
            arguments.set("x-dead-letter-strategy", "at-least-once");
            arguments.set("x-overflow", "reject-publish");
        }
        return arguments;
    }

    [[nodiscard]] Declaration exchange(std::string name, std::string type, Table arguments) const {
        return {.name = std::move(name),
                .exchange_type = std::move(type),
                .arguments = std::move(arguments),
                .durable = durable_};
    }

    [[nodiscard]] Declaration queue(std::string name, Table arguments) const {
        return {.kind = Declaration::Kind::queue,
                .name = std::move(name),
                .arguments = std::move(arguments),
                .durable = durable_};
    }

    static Declaration binding(Declaration::Kind kind, std::string destination, std::string source, Table match) {
        match.set("x-match", "all");
        return {
            .kind = kind, .name = std::move(destination), .source = std::move(source), .arguments = std::move(match)};
    }

    std::string exchange_;
    std::string entry_;
    std::string exit_;
    std::string pattern_;
    bool ladder_;
    bool quorum_;
    bool durable_;
    bool routes_by_key_;
};

} // namespace consoomer::detail
