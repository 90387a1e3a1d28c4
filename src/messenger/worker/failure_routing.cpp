#include "failure_routing.hpp"

#include "messenger/backends/amqp_backend.hpp"
#include "platform/type_name.hpp"
#include <consoomer/blob_store.hpp>
#include <consoomer/detail/config/message_limits.hpp>
#include <consoomer/detail/text.hpp>
#include <consoomer/messenger/errors.hpp>

#include <algorithm>
#include <cstdint>
#include <typeinfo>
#include <utility>

namespace consoomer::detail::messaging {

using std::chrono::milliseconds;

namespace {

Envelope passed_on(Content content, ReceivedStamp stamp) {
    auto mark = std::make_shared<PassedOn>();
    mark->stamp = std::move(stamp);
    return EnvelopeAccess::received(std::make_shared<Content>(std::move(content)), std::move(mark));
}

Envelope passed_on(const FailedMessage& message, Content content) {
    ReceivedStamp stamp = *message.envelope.stamp<ReceivedStamp>();
    stamp.routing_key = first_routing_key(message.envelope).value_or("");
    return passed_on(std::move(content), std::move(stamp));
}

FailedAttempt attempt_of(const FailurePolicy& from, const FailedMessage& message, const HandlerFailure& failure,
                         WallTime now) {
    return {failure.details, now, message.retry_count, from.name, message.queue};
}

/// Parks a message with its history as it is, in a queue that no worker reads.
Step set_aside(const FailurePolicy& from, const FailedMessage& message, const HandlerFailure& failure,
               const std::string& reason, Step step) {
    const Envelope& original = message.envelope;
    Headers headers = step.packed ? Headers{} : from.format->portable_headers(original);
    if (step.packed) {
        headers.set(std::string{packed_header}, true);
    }
    headers.set(std::string{undecodable_header}, clipped_text(reason, longest_error_text));
    if (failure.kind != HandlerFailure::Kind::undecodable) {
        headers.set(std::string{undecodable_class_header}, clipped_text(failure.details.exception_class, longest_name));
    }
    if (step.packed || !gave_up_before(original, *from.format)) {
        headers.set(std::string{original_transport_header}, from.name);
        headers.set(std::string{original_queue_header}, message.queue);
    }
    step.kind = Step::Kind::park;
    step.envelope = step.packed
                        ? passed_on(Content{packed_metadata(original) + original.body(), std::move(headers), {}}, {})
                        : passed_on(message, {original.body(), std::move(headers), original.properties()});
    step.envelope = step.envelope.with(AmqpStamp{.queue = step.side_queue});
    return step;
}

} // namespace

HandlerFailure classify_failure(const std::exception_ptr& exception) {
    HandlerFailure failure{.exception = exception};
    try {
        std::rethrow_exception(exception);
    } catch (const std::exception& error) {
        failure.details = {platform::type_name(typeid(error)), clipped_text(error.what(), longest_error_text)};
        if (const auto* recoverable = dynamic_cast<const messenger::Recoverable*>(&error)) {
            failure.kind = HandlerFailure::Kind::recoverable;
            failure.delay = recoverable->delay();
        } else if (const auto* defer = dynamic_cast<const messenger::Defer*>(&error)) {
            failure.kind = HandlerFailure::Kind::deferred;
            failure.delay = defer->delay();
        } else if (dynamic_cast<const messenger::Unrecoverable*>(&error) != nullptr ||
                   dynamic_cast<const Reject*>(&error) != nullptr) {
            failure.kind = HandlerFailure::Kind::unrecoverable;
        } else if (dynamic_cast<const DecodeError*>(&error) != nullptr &&
                   dynamic_cast<const UnreadableReply*>(&error) == nullptr) {
            failure.kind = HandlerFailure::Kind::undecodable;
        } else if (dynamic_cast<const Cancelled*>(&error) != nullptr) {
            failure.kind = HandlerFailure::Kind::cancelled;
        }
    } catch (...) {
        failure.details = {"unknown", "the handler threw something that is not a std::exception"};
    }
    return failure;
}

std::optional<milliseconds> retry_delay(const messenger::RetryStrategy& strategy, std::size_t retry_count,
                                        const HandlerFailure& failure, double random) {
    using Kind = HandlerFailure::Kind;
    const bool unlimited = failure.kind == Kind::recoverable || failure.kind == Kind::deferred;
    if (failure.kind == Kind::unrecoverable || failure.kind == Kind::undecodable ||
        (!unlimited && retry_count >= strategy.retries())) {
        return std::nullopt;
    }
    return std::clamp(failure.delay.value_or(strategy.delay_after(retry_count, random)), milliseconds{0},
                      messenger::RetryStrategy::longest_delay);
}

Step after_failure(const FailurePolicy& from, const messenger::RetryStrategy& strategy, const FailedMessage& message,
                   const HandlerFailure& failure, WallTime now, double random) {
    const auto delay = retry_delay(strategy, message.retry_count, failure, random);
    if (!delay) {
        return give_up(from, message, failure, now);
    }
    const bool deferred = failure.kind == HandlerFailure::Kind::deferred;
    Content again = deferred
                        ? from.format->for_deferral(message.envelope, *delay)
                        : from.format->for_retry(message.envelope, attempt_of(from, message, failure, now), *delay);
    return {.kind = deferred ? Step::Kind::defer : Step::Kind::retry,
            .transport = from.name,
            .envelope =
                passed_on(message, std::move(again)).with(DelayStamp{*delay}).with(AmqpStamp{.queue = message.queue}),
            .delay = *delay};
}

Step give_up(const FailurePolicy& from, const FailedMessage& message, const HandlerFailure& failure, WallTime now) {
    // A reference gets this far only once its body has been read, from the store of another transport.
    const auto why_undecodable = [](const MessageFormat& format, const Envelope& envelope) {
        return has_claim_check(envelope) ? std::string{} : format.why_undecodable(envelope);
    };
    std::string reason = failure.details.message;
    if (const Unreadable* unreadable = unreadable_of(message.envelope)) {
        reason = unreadable->reason;
    } else if (failure.kind != HandlerFailure::Kind::undecodable) {
        reason = why_undecodable(*from.format, message.envelope);
    }
    if (failure.kind != HandlerFailure::Kind::undecodable && reason.empty()) {
        if (from.failure_transport.empty()) {
            return {};
        }
        const MessageFormat& to = *from.failure_format;
        Envelope parked =
            passed_on(message, to.for_parking(message.envelope, *from.format, attempt_of(from, message, failure, now)));
        reason = why_undecodable(to, parked); // not every format can hold every message
        if (reason.empty()) {
            return {.kind = Step::Kind::park, .transport = from.failure_transport, .envelope = std::move(parked)};
        }
        reason = clipped_text(failure.details.message, longest_error_text / 2) + "; " + reason;
    }
    Step step{.transport = from.undecodable_transport, .undecodable = true, .side_queue = from.undecodable_queue};
    return step.transport.empty() ? step : set_aside(from, message, failure, reason, step);
}

std::optional<Step> after_refusal(const FailurePolicy& from, const FailedMessage& message,
                                  const HandlerFailure& failure, const Step& refused, const std::string& refusal,
                                  bool for_its_content, WallTime now) {
    Step next{.transport = from.name,
              .undecodable = refused.undecodable,
              .side_queue = message.queue + std::string{undecodable_suffix}};
    if (refused.kind != Step::Kind::park) {
        Step last = give_up(from, message, failure, now);
        if (last.kind != Step::Kind::reject) {
            return last;
        }
    } else if (refused.side_queue.empty()) {
        next.transport = from.undecodable_transport;
        next.side_queue = from.undecodable_queue;
    } else if (for_its_content && !refused.packed) {
        next.transport = refused.transport;
        next.side_queue = refused.side_queue;
        next.packed = true;
    } else if (refused.transport == from.name) {
        return std::nullopt;
    }
    return set_aside(from, message, failure,
                     clipped_text(failure.details.message, longest_error_text / 2) + "; " + refusal, std::move(next));
}

Step forward_to(const FailurePolicy& from, const std::string& transport, const MessageFormat& format,
                const FailedMessage& message) {
    Envelope forwarded = passed_on(message, format.for_forwarding(message.envelope, *from.format));
    if (const std::string reason = format.why_undecodable(forwarded); !reason.empty()) {
        const HandlerFailure failure = classify_failure(
            std::make_exception_ptr(DecodeError{"cannot be forwarded to " + in_quotes(transport) + ": " + reason}));
        if (Step step = give_up(from, message, failure, {}); step.kind != Step::Kind::reject) {
            return step;
        }
    }
    return {.kind = Step::Kind::forward, .transport = transport, .envelope = std::move(forwarded)};
}

std::size_t crashes_of(const Envelope& suspect) {
    const std::int64_t counted = suspect.headers().integer(crashes_header).value_or(0);
    return static_cast<std::size_t>(std::clamp<std::int64_t>(counted, 0, INT32_MAX)) +
           (suspect.stamp<ReceivedStamp>()->redelivered ? 1 : 0);
}

Step to_suspect_queue(const FailurePolicy& from, const FailedMessage& message, std::size_t crashes) {
    Headers headers = resendable_headers(message.envelope);
    headers.set(std::string{crashes_header}, static_cast<std::int64_t>(crashes));
    return {.kind = Step::Kind::suspect,
            .transport = from.name,
            .envelope = passed_on(message, {message.envelope.body(), std::move(headers), message.envelope.properties()})
                            .with(AmqpStamp{.queue = message.queue + std::string{suspect_suffix}})};
}

} // namespace consoomer::detail::messaging
