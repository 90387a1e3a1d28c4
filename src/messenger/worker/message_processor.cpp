#include "message_processor.hpp"

#include "common/trace_scope.hpp"
#include "messenger/bus/handling_scope.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/retry_policy.hpp>

namespace consoomer::detail::messaging {

void MessageProcessor::process(HandlerSlot& slot, const Taken& taken) {
    const Envelope& envelope = taken.envelope;
    const MessageFormat& format = taken.source->format();
    MessageInfo info;
    std::exception_ptr exception;
    std::optional<Clock::time_point> started;
    bool about_another = false;
    slot.exchange(taken);
    try {
        if (const Unreadable* unreadable = unreadable_of(envelope)) {
            throw DecodeError{unreadable->reason};
        }
        info = format.read(envelope);
        const Handler* handler = handler_for(info.type);
        // What cannot be decoded is parked, whether or not there is a handler.
        const std::shared_ptr<const void> message =
            handler != nullptr ? format.decode(envelope, *handler) : format.decode(envelope, {});
        if (handler == nullptr) {
            throw messenger::NoHandler{"this worker has no handler for " + in_quotes(info.type)};
        }
        const messenger::Context context{.envelope = envelope,
                                         .type = info.type,
                                         .transport = taken.source->policy().name,
                                         .retry_count = info.retry_count,
                                         .stopping = stopping_,
                                         .abandoned = abandoned_};
        started = Clock::now();
        HandlingScope scope{envelope}; // NOLINT(misc-const-correctness): the bus changes it
        try {
            traced_handle(worker_.bus->tracer(), context.transport, envelope,
                          [&] { call(*handler, message.get(), context, 0); });
        } catch (...) {
            about_another = scope.is_about_another(std::current_exception());
            throw;
        }
    } catch (...) {
        exception = std::current_exception();
    }
    const bool given_back = !slot.exchange(std::nullopt);
    if (started) {
        const auto elapsed = Clock::now() - *started;
        const std::lock_guard lock{worker_.counters_mutex};
        worker_.counters.handler_time.record(elapsed);
    }
    if (exception) {
        HandlerFailure failure = classify_failure(exception);
        if (about_another && (failure.kind == HandlerFailure::Kind::undecodable ||
                              failure.kind == HandlerFailure::Kind::unrecoverable)) {
            failure.kind = HandlerFailure::Kind::ordinary;
        }
        settle_failed(taken, info, std::move(failure), given_back);
    } else {
        settle_handled(taken, info);
    }
}

const Handler* MessageProcessor::handler_for(std::string_view type) const {
    const auto found = handlers_.find(type);
    return found != handlers_.end() ? found->second.get() : worker_.catch_all.get();
}

void MessageProcessor::call(const Handler& handler, const void* message, const messenger::Context& context,
                            std::size_t depth) const {
    if (depth == worker_.middleware.size()) {
        handler.call(message, context);
    } else {
        worker_.middleware[depth](context, [&] { call(handler, message, context, depth + 1); });
    }
}

void MessageProcessor::settle_handled(const Taken& taken, const MessageInfo& info) {
    const std::string& transport = taken.source->policy().name;
    if (!taken.source->ack(taken.envelope)) {
        worker_.bus->log().warn(in_quotes(info.type) + " from " + in_quotes(transport) +
                                " was handled, but was no longer ours to ack, and may be delivered again");
    }
    {
        const std::lock_guard lock{worker_.counters_mutex};
        ++worker_.counters.handled;
        --worker_.counters.in_flight;
    }
    if (!worker_.on_handled.empty()) {
        worker_.announce(
            worker_.on_handled,
            {.envelope = taken.envelope, .type = info.type, .transport = transport, .retry_count = info.retry_count});
    }
}

void MessageProcessor::settle_failed(const Taken& taken, const MessageInfo& info, HandlerFailure failure,
                                     bool given_back) {
    MessageSource& source = *taken.source;
    PendingRedelivery pending{&source, source.failed_message(taken.envelope, info.retry_count), std::move(failure)};
    const bool cancelled = pending.failure.kind == HandlerFailure::Kind::cancelled && stopping_.stop_requested();
    if (cancelled && source.has_suspects() && !abandoned_.stop_requested()) { // a requeue would look like a death
        pending.step = to_suspect_queue(source.policy(), pending.message, crashes_of(taken.envelope));
    } else if (cancelled || abandoned_.stop_requested()) {
        source.requeue(taken.envelope);
        const std::lock_guard lock{worker_.counters_mutex};
        worker_.counters.given_back += given_back ? 0 : 1;
        --worker_.counters.in_flight;
        return;
    } else if (const std::string& other = worker_.options.forward_unhandled_to;
               !other.empty() && pending.failure.kind != HandlerFailure::Kind::undecodable &&
               handler_for(info.type) == nullptr) {
        pending.step = forward_to(source.policy(), other, worker_.bus->transports().format(other), pending.message);
    } else {
        pending.step = after_failure(source.policy(), pending.message, pending.failure,
                                     std::chrono::system_clock::now(), random_fraction());
    }
    redeliverer_.take(std::move(pending));
}

} // namespace consoomer::detail::messaging
