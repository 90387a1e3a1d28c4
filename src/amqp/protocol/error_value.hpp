#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/errors.hpp>

#include <cstddef>
#include <exception>
#include <memory>
#include <string>
#include <string_view>

namespace consoomer::detail {

/// An `Error` as a value, which can cross threads and fail many calls, each with its own exception.
struct ErrorValue {
    enum class Kind {
        invalid,
        connection,
        broker,
        timeout,
        unroutable,
        nacked,
        decode,
        store,
        exhausted,
        circuit_open,
        cancelled,
        closed
    };

    Kind kind = Kind::connection;
    std::string message{};
    bool retryable = false;
    bool may_have_arrived = false;
    ConnectStage stage = ConnectStage::established;
    int reply_code = 0;
    std::shared_ptr<const ErrorValue> cause{};

    static ErrorValue connection(ConnectStage stage, std::string message, bool retryable = true);
    static ErrorValue broker(int code, std::string_view text);
    static ErrorValue timeout(std::string message);
    static ErrorValue exhausted(const ErrorValue& last, std::size_t attempts);
    /// `last` is the failure that led to it, if the caller saw one.
    static ErrorValue circuit_open(const ErrorValue* last = nullptr);
    static ErrorValue cancelled();
    static ErrorValue closed();

    /// The same, with what was being done put in front.
    [[nodiscard]] ErrorValue during(std::string_view activity) const;
    /// The same for a send, saying so if the broker may hold the message.
    [[nodiscard]] ErrorValue for_send(bool arrived_perhaps) const;

    [[nodiscard]] std::exception_ptr exception() const;
    [[noreturn]] void raise() const;
};

/// An option as a DSN would set it, such as "rpc_timeout=0.5".
std::string setting(std::string_view option, Duration value);

} // namespace consoomer::detail
