#include "handler_table.hpp"

#include "messenger/config/validation.hpp"

#include <algorithm>

namespace consoomer::detail::messaging {

HandlerTable::HandlerTable(WorkerState& worker) : typed_{worker.bus->handlers_for(&worker)} {
    for (const auto& [type, handler] : typed_) {
        const auto own = worker.handler_policies.find(type);
        entries_.emplace(type,
                         entry_for(handler.get(), own != worker.handler_policies.end() ? own->second : unlimited_));
    }
    others_ = entry_for(worker.catch_all.get(), worker.catch_all_policy);
}

HandlerTable::Entry HandlerTable::entry_for(const Handler* handler, HandlerPolicy& policy) {
    if (const Duration timeout = policy.options.timeout; timeout > Duration::zero()) {
        shortest_timeout_ = std::min(timeout, shortest_timeout_.value_or(timeout));
    }
    if (!policy.makes_messages_wait()) {
        return {handler, &policy, 0};
    }
    groups_.push_back(&policy);
    return {handler, &policy, groups_.size() - 1};
}

std::size_t HandlerTable::prefetch(std::size_t threads, std::size_t queues) const {
    constexpr std::size_t least = 256;
    constexpr std::size_t per_thread = 16;
    constexpr std::size_t amqp_limit = 65'535;
    std::size_t wanted = std::max(least, per_thread * threads);
    for (const HandlerPolicy* policy : groups_) {
        if (policy->batch.size > 1) { // one batch for each call, and one that fills meanwhile
            const std::size_t limit = policy->options.max_concurrency;
            wanted += policy->batch.size * std::max((limit > 0 ? std::min(limit, threads) : threads) + 1, queues);
        }
    }
    return std::min(wanted, amqp_limit);
}

HandlerPolicy checked_policy(const messenger::HandlerOptions& options, const messenger::BatchOptions& batch) {
    constexpr std::size_t highest_rate_count = 1'000'000;
    constexpr std::size_t largest_batch = 10'000;
    if (options.timeout < Duration::zero()) {
        throw InvalidArgument{"a handler's timeout must not be negative"};
    }
    if (options.rate.count > highest_rate_count ||
        (options.rate.count > 0 && options.rate.period <= Duration::zero())) {
        throw InvalidArgument{"a handler's rate needs a count of at most 1000000, and a period above zero"};
    }
    if (const std::string reason = options.retry ? why_invalid(*options.retry) : std::string{}; !reason.empty()) {
        throw InvalidArgument{"a handler's retry is wrong: " + reason};
    }
    if (batch.size == 0 || batch.size > largest_batch || batch.linger < Duration::zero()) {
        throw InvalidArgument{"a batch's size must be from 1 to 10000, and its linger must not be negative"};
    }
    return {.options = options, .batch = batch};
}

} // namespace consoomer::detail::messaging
