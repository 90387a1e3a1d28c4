#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/messenger/retry_strategy.hpp>

#include <chrono>
#include <cstddef>
#include <optional>

namespace consoomer::messenger {

/// A limit of `count` calls that may begin within any `period`.
struct Rate {
    /// At most a million. Zero means no limit.
    std::size_t count = 0;
    Duration period = std::chrono::seconds{1};
};

/// Limits for one handler of one worker. A batch counts as one call.
struct HandlerOptions {
    /// A call that takes longer counts as failed, and its `Context::abandoned` is requested. Zero means no limit.
    Duration timeout{0};
    /// The most calls that run at once, including those that have passed their timeout. Zero means as many as the
    /// worker has threads.
    std::size_t max_concurrency = 0;
    /// How often the handler may be called.
    Rate rate{};
    /// Replaces the transport's retry strategy for this handler.
    std::optional<RetryStrategy> retry{};
};

/// How `Worker::on_batch` collects messages.
struct BatchOptions {
    /// The most messages in one call, from 1 to 10,000.
    std::size_t size = 100;
    /// How long a message may wait for its batch to fill. With zero, a batch holds only the messages that have already
    /// arrived.
    Duration linger = std::chrono::milliseconds{100};
};

} // namespace consoomer::messenger
