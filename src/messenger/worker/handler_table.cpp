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
    // What could not be worked off well within a broker's consumer timeout is better left in its queue.
    if (const auto allowed = allowed_within(std::chrono::minutes{10});
        allowed && *allowed < static_cast<double>(wanted)) {
        wanted = std::max(static_cast<std::size_t>(*allowed), threads);
    }
    return std::min(wanted, amqp_limit);
}

std::optional<double> HandlerTable::allowed_within(Duration time) const {
    std::vector<const HandlerPolicy*> policies;
    for (const auto& [type, entry] : entries_) {
        policies.push_back(entry.policy);
    }
    if (others_.handler != nullptr) {
        policies.push_back(others_.policy);
    }
    std::optional<double> sum;
    for (const HandlerPolicy* policy : policies) {
        const messenger::Rate& rate = policy->options.rate;
        if (rate.count == 0) {
            return std::nullopt;
        }
        const double periods = std::max(1.0, std::chrono::duration<double>{time} / rate.period);
        sum = sum.value_or(0) + (periods * static_cast<double>(rate.count * policy->batch.size));
    }
    return sum;
}

std::chrono::milliseconds HandlerTable::longest_retrying(const messenger::RetryStrategy& transports) const {
    const auto total = [&transports](const Entry& entry) {
        constexpr std::size_t most_counted = 10'000;
        constexpr double no_jitter = 0.25;
        const auto& own = entry.policy->options.retry;
        const messenger::RetryStrategy& strategy = own ? *own : transports;
        std::chrono::milliseconds sum{0};
        for (std::size_t count = 0; entry.handler != nullptr && count < std::min(strategy.retries(), most_counted);
             ++count) {
            sum += strategy.delay_after(count, no_jitter);
        }
        return sum;
    };
    std::chrono::milliseconds longest = total(others_);
    for (const auto& [type, entry] : entries_) {
        longest = std::max(longest, total(entry));
    }
    return longest;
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
