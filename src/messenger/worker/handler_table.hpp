#pragma once

#include "worker_state.hpp"

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail::messaging {

/// The handlers of one run, each with its policy. Thread-safe.
class HandlerTable {
public:
    struct Entry {
        /// Null if the type has no handler.
        const Handler* handler = nullptr;
        const HandlerPolicy* policy = nullptr;
        std::size_t group = 0;
    };

    explicit HandlerTable(WorkerState& worker);
    HandlerTable(const HandlerTable&) = delete;
    HandlerTable& operator=(const HandlerTable&) = delete;

    [[nodiscard]] const Entry& find(std::string_view type) const {
        const auto found = entries_.find(type);
        return found != entries_.end() ? found->second : others_;
    }
    [[nodiscard]] const Handlers& typed() const noexcept { return typed_; }

    /// For the backlog. The first is shared by all the handlers that make no message wait.
    [[nodiscard]] const std::vector<HandlerPolicy*>& groups() const noexcept { return groups_; }
    [[nodiscard]] bool make_messages_wait() const noexcept { return groups_.size() > 1; }
    /// Nothing if no handler has one.
    [[nodiscard]] std::optional<Duration> shortest_timeout() const noexcept { return shortest_timeout_; }
    /// What a run with a backlog needs from a transport that divides its prefetch among `queues`.
    [[nodiscard]] std::size_t prefetch(std::size_t threads, std::size_t queues) const;
    /// The largest sum of any handler's retry delays, on a transport with that strategy.
    [[nodiscard]] std::chrono::milliseconds longest_retrying(const messenger::RetryStrategy& transports) const;

private:
    /// How many messages the rates let through in `time`. Nothing if some handler has no rate.
    [[nodiscard]] std::optional<double> allowed_within(Duration time) const;
    Entry entry_for(const Handler* handler, HandlerPolicy& policy);

    Handlers typed_;
    HandlerPolicy unlimited_;
    std::vector<HandlerPolicy*> groups_{&unlimited_};
    std::optional<Duration> shortest_timeout_;
    std::map<std::string, Entry, std::less<>> entries_;
    Entry others_;
};

/// Throws `InvalidArgument` if an option is wrong.
HandlerPolicy checked_policy(const messenger::HandlerOptions& options, const messenger::BatchOptions& batch);

} // namespace consoomer::detail::messaging
