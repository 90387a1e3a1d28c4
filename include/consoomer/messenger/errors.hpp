#pragma once

#include <consoomer/errors.hpp>
#include <consoomer/export.hpp>

#include <chrono>
#include <optional>
#include <string>

namespace consoomer::messenger {

/// Throw this from a handler when no retry can help. The message goes straight to the failure transport.
class CONSOOMER_API Unrecoverable : public Error {
public:
    explicit Unrecoverable(const std::string& message) : Error{message} {}
};

/// Throw this from a handler to have the message retried without limit, whatever `max_retries` says.
class CONSOOMER_API Recoverable : public Error {
public:
    /// Without a `delay`, the retry strategy chooses one. Each distinct delay needs its own queue at an AMQP broker,
    /// unless the transport has `delay.strategy=ladder`.
    explicit Recoverable(const std::string& message, std::optional<std::chrono::milliseconds> delay = std::nullopt)
        : Error{message, {.retryable = true}}, delay_{delay} {}

    [[nodiscard]] std::optional<std::chrono::milliseconds> delay() const noexcept { return delay_; }

private:
    std::optional<std::chrono::milliseconds> delay_;
};

/// Throw this from a handler to get the message again after `delay`. It does not count as a failure, and uses up no
/// retry.
class CONSOOMER_API Defer : public Error {
public:
    /// Each distinct delay needs its own queue at an AMQP broker, as with `Recoverable`.
    explicit Defer(std::chrono::milliseconds delay)
        : Error{"the handler deferred the message by " + std::to_string(delay.count()) + " ms", {.retryable = true}},
          delay_{delay} {}

    [[nodiscard]] std::chrono::milliseconds delay() const noexcept { return delay_; }

private:
    std::chrono::milliseconds delay_;
};

/// There is no handler for a message's type. In a worker it is an ordinary failure, which uses up retries.
class CONSOOMER_API NoHandler : public Error {
public:
    explicit NoHandler(const std::string& message) : Error{message} {}
};

} // namespace consoomer::messenger
