#include "error_value.hpp"

#include <consoomer/detail/protocol/classify.hpp>
#include <consoomer/detail/text.hpp>

#include <fmt/format.h>

namespace consoomer::detail {

namespace {

std::string_view advice_for(const ErrorValue& refusal, std::string_view text) {
    if (refusal.retryable) {
        return "";
    }
    if (text.find("exchange type 'x-consistent-hash'") != std::string_view::npos) {
        return "; the broker lacks a plugin: run rabbitmq-plugins enable rabbitmq_consistent_hash_exchange";
    }
    if (refusal.reply_code == 404) {
        return "; if the name is right, create it with setup() or auto_setup, or set redeclare_on_reconnect if it can "
               "be deleted meanwhile";
    }
    if (refusal.reply_code == 406 && text.find("inequivalent arg") != std::string_view::npos) {
        return "; change the options to match it, or set auto_setup=0 to use it as it is, or delete it at the broker";
    }
    if (refusal.reply_code == 541) {
        return "; this broker needs durable=true, or an exclusive queue";
    }
    return "";
}

} // namespace

ErrorValue ErrorValue::connection(ConnectStage stage, std::string message, bool retryable) {
    return {.kind = Kind::connection, .message = std::move(message), .retryable = retryable, .stage = stage};
}

ErrorValue ErrorValue::broker(int code, std::string_view text) {
    ErrorValue failure{.kind = Kind::broker, .retryable = is_transient_reply(code, text), .reply_code = code};
    failure.message = fmt::format("the broker answered {} {}{}", code, printable(text), advice_for(failure, text));
    return failure;
}

ErrorValue ErrorValue::timeout(std::string message) {
    return {.kind = Kind::timeout, .message = std::move(message), .retryable = true};
}

ErrorValue ErrorValue::exhausted(const ErrorValue& last, std::size_t attempts) {
    return {.kind = Kind::exhausted,
            .message = fmt::format("gave up after {} attempts: {}", attempts, last.message),
            .retryable = true,
            .may_have_arrived = last.may_have_arrived,
            .cause = std::make_shared<const ErrorValue>(last)};
}

ErrorValue ErrorValue::circuit_open(const ErrorValue* last) {
    ErrorValue failure{.kind = Kind::circuit_open,
                       .message = "the circuit breaker is open after repeated failures, so the call was not tried; it "
                                  "allows a trial call after retry_circuit_breaker_timeout",
                       .retryable = true};
    if (last != nullptr) {
        failure.message += "; the last failure: " + last->message;
        failure.may_have_arrived = last->may_have_arrived;
    }
    return failure;
}

ErrorValue ErrorValue::cancelled() {
    return {.kind = Kind::cancelled, .message = "the call was stopped"};
}

ErrorValue ErrorValue::closed() {
    return {.kind = Kind::closed, .message = "the transport has been closed"};
}

ErrorValue ErrorValue::during(std::string_view activity) const {
    ErrorValue failure = *this;
    failure.message = fmt::format("{}: {}", activity, message);
    return failure;
}

ErrorValue ErrorValue::for_send(bool arrived_perhaps) const {
    ErrorValue failure = *this;
    if (arrived_perhaps && !may_have_arrived) {
        failure.may_have_arrived = true;
        failure.message += "; the message may have arrived";
    }
    return failure;
}

std::exception_ptr ErrorValue::exception() const {
    try {
        raise();
    } catch (...) {
        return std::current_exception();
    }
}

void ErrorValue::raise() const {
    const ErrorTraits traits{.retryable = retryable, .may_have_arrived = may_have_arrived};
    switch (kind) {
    case Kind::invalid:
        throw InvalidArgument{message};
    case Kind::connection:
        throw ConnectionError{message, stage, traits};
    case Kind::broker:
        throw BrokerError{message, reply_code, traits};
    case Kind::timeout:
        throw Timeout{message, traits};
    case Kind::unroutable:
        throw Unroutable{message, traits};
    case Kind::nacked:
        throw Nacked{message, traits};
    case Kind::decode:
        throw UnreadableReply{message};
    case Kind::store:
        throw StoreError{message, traits};
    case Kind::exhausted:
        throw RetryExhausted{message, cause->exception(), traits};
    case Kind::circuit_open:
        throw CircuitOpen{message, traits};
    case Kind::cancelled:
        throw Cancelled{message, traits};
    case Kind::closed:
        break;
    }
    throw Closed{message, traits};
}

std::string setting(std::string_view option, Duration value) {
    return fmt::format("{}={}", option, std::chrono::duration<double>{value}.count());
}

} // namespace consoomer::detail
