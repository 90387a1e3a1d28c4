#pragma once

#include "cli/management/management_api.hpp"

#include <consoomer/detail/topology/topology_plan.hpp>

#include <chrono>
#include <string>
#include <vector>

namespace consoomer::cli {

/// A queue of the delay topology that docs/architecture.md draws, as the broker has it.
struct DelayQueue {
    enum class Role {
        /// Of one delay.
        waiting,
        /// Of the ladder.
        level,
        /// It gives messages back their routing key.
        key,
        /// It stood in for another while that was being deleted. No sender knows it.
        stand_in,
    };

    Role role = Role::waiting;
    detail::Declaration declaration{};
    /// The exchange from which a sender binds it whenever it declares it.
    std::string entrance{};
    detail::Declarations bindings{};

    [[nodiscard]] const std::string& name() const { return declaration.name; }
    [[nodiscard]] bool is_quorum() const { return declaration.arguments.text("x-queue-type") == "quorum"; }
    [[nodiscard]] std::chrono::milliseconds delay() const {
        return std::chrono::milliseconds{declaration.arguments.integer("x-message-ttl").value_or(0)};
    }
    /// For `Role::key`.
    [[nodiscard]] std::string routing_key() const {
        return std::string{declaration.arguments.text("x-dead-letter-routing-key").value_or("")};
    }
    /// All that a sender could make, whether or not it has.
    [[nodiscard]] detail::Declarations possible_bindings() const;
};

/// What the names of stand-ins start with.
std::string stand_in_prefix(const Options& options);

/// Throws `CommandError` unless the broker gives a sender back a message whose delay queue is not bound.
void require_returns(const ManagementApi& api, const Options& options, const std::stop_token& stop);

/// Those of the options' delay exchange, by name. A queue that someone else has made, or has bound in a way of their
/// own, is not among them.
std::vector<DelayQueue> find_delay_queues(const ManagementApi& api, const Options& options,
                                          const std::stop_token& stop);

} // namespace consoomer::cli
