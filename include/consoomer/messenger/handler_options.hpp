#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/messenger/retry_strategy.hpp>

#include <chrono>
#include <cstddef>
#include <optional>

namespace consoomer::messenger {

/// At most `count` calls begin within any `period`.
struct Rate {
    /// Up to a million. Zero is no limit.
    std::size_t count = 0;
    Duration period = std::chrono::seconds{1};
};

/// Limits on one handler of one worker. A batch is one call. docs/scheduling.md explains each.
struct HandlerOptions {
    /// A call that takes longer has failed, and its `Context::abandoned` is requested. Zero is no limit.
    Duration timeout{0};
    /// Calls that run at once, those past their timeout included. Zero is as many as the worker has threads.
    std::size_t max_concurrency = 0;
    Rate rate{};
    /// In place of the transport's strategy.
    std::optional<RetryStrategy> retry{};
};

struct BatchOptions {
    /// The most messages in one call, from 1 to 10,000.
    std::size_t size = 100;
    /// How long a message may wait for its batch to fill. With zero, a batch is what has already arrived.
    Duration linger = std::chrono::milliseconds{100};
};

} // namespace consoomer::messenger
