#pragma once

#include <consoomer/errors.hpp>

#include <exception>
#include <string_view>

namespace consoomer::detail {

/// Whether trying again can cure what the broker answered. `own_exclusive_queue` says that the transport held the
/// queue in question on an earlier connection, which the broker may not have let go of yet.
constexpr bool is_transient_reply(int code, std::string_view text, bool own_exclusive_queue = false) {
    const auto says = [text](std::string_view words) { return text.find(words) != std::string_view::npos; };
    switch (code) {
    case 403: // access refused
    case 503: // an unknown exchange type
    case 540: // not implemented
        return false;
    case 404: // the queue exists, but its node is down or its process is restarting
        return says("is down or inaccessible") || says("due to timeout") || says("has crashed") ||
               says("is stopped by supervisor") || says("may be stopping") || says("Stream coordinator unavailable");
    case 405:
        return own_exclusive_queue;
    case 406:
        return says("delivery acknowledgement on channel");
    case 530: // no such vhost, or no access to it; but a limit passes when other clients close something
        return says("connection limit") || says("number of channels opened") || says("consumers per channel") ||
               says("is down");
    case 541:
        return !says("is deprecated");
    default:
        return true;
    }
}

/// Whether a retry policy tries again after this, and a circuit breaker counts it. Their own verdicts do not count, so
/// that nesting one in another neither multiplies attempts nor hammers an open breaker.
inline bool is_failed_attempt(const std::exception_ptr& failure) {
    try {
        std::rethrow_exception(failure);
    } catch (const Error& error) {
        return error.retryable() && dynamic_cast<const CircuitOpen*>(&error) == nullptr &&
               dynamic_cast<const RetryExhausted*>(&error) == nullptr;
    } catch (...) {
        return false;
    }
}

} // namespace consoomer::detail
