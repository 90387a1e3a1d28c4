// How the processor calls handlers.
#include "message_processor.hpp"

#include "common/trace_scope.hpp"
#include "common/waiting.hpp"
#include "messenger/bus/handling_scope.hpp"
#include <consoomer/blob_store.hpp>
#include <consoomer/detail/text.hpp>

namespace consoomer::detail::messaging {

using messenger::Context;

Timeout timeout_error(Duration timeout) {
    return Timeout{"a handler did not return within its timeout of " +
                   std::to_string(std::chrono::ceil<std::chrono::milliseconds>(timeout).count()) + " ms"};
}

/// A failure transport keeps a reference without having a store. The transport that the message failed on has it.
Envelope MessageProcessor::load_parked_body(const Job& job) const {
    constexpr std::chrono::seconds outage_pause{5};
    const TransportRegistry& transports = worker_.bus->transports();
    const std::string origin = job.source->format().history(job.envelope).original_transport;
    const auto& all = transports.config().transports;
    if (std::ranges::find(all, origin, &messenger::TransportConfig::name) == all.end() ||
        !transports.claim_check_of(origin)) {
        throw DecodeError{"its body is in a store, and " + in_quotes(job.source->policy().name) +
                          " has no claim_check; set that option to the same store as the sender does"};
    }
    const Options options = transports.describe(origin).amqp.value_or(Options{});
    try {
        return load_body(job.envelope, *open_blob_store(options.claim_check), options.consume.max_body_bytes,
                         stopping_);
    } catch (const StoreError& error) {
        worker_.bus->log().warn("a message from " + in_quotes(job.source->policy().name) +
                                " must wait for its body: " + error.what());
        throw messenger::Defer{outage_pause};
    }
}

/// One that was retried in place has had its failure, and a suspect is there for being redelivered.
bool MessageProcessor::is_rejected_redelivery(const Job& job) const {
    return worker_.bus->transports().config().reject_redelivered_messages && job.source->settings().is_amqp &&
           job.retries == 0 && !job.source->has_suspects() && job.envelope.stamp<ReceivedStamp>()->redelivered;
}

/// What it has read stays in `decoded` if it throws.
void MessageProcessor::decode(const Job& job, Decoded& decoded) const {
    const MessageFormat& format = job.source->format();
    if (const Unreadable* unreadable = unreadable_of(job.envelope)) {
        throw DecodeError{unreadable->reason};
    }
    if (has_claim_check(job.envelope)) {
        decoded.info.type = format.type_of(job.envelope);
        decoded.loaded = load_parked_body(job);
    }
    const Envelope& envelope = decoded.loaded ? *decoded.loaded : job.envelope;
    decoded.info = format.read(envelope);
    if (job.key_error) {
        throw DecodeError{"order_by threw: " + classify_failure(job.key_error).details.message};
    }
    decoded.entry = &handlers_.find(decoded.info.type);
    const Handler* handler = decoded.entry->handler;
    // What cannot be decoded is parked, whether or not there is a handler.
    decoded.message = handler != nullptr ? format.decode(envelope, *handler) : format.decode(envelope, {});
    if (handler == nullptr) {
        throw messenger::NoHandler{
            std::string_view{decoded.info.type}.empty()
                ? "the message names no type; have its sender set the property 'type', or handle it with on_any"
                : "this worker has no handler for " + in_quotes(decoded.info.type)};
    }
    if (is_rejected_redelivery(job)) {
        throw std::runtime_error{"the message was redelivered, and reject_redelivered_messages is on"};
    }
}

Context MessageProcessor::context_for(const Job& job, const Decoded& decoded) const {
    return {.envelope = decoded.loaded ? *decoded.loaded : job.envelope,
            .type = decoded.info.type,
            .transport = job.source->policy().name,
            .retry_count = decoded.info.retry_count + job.retries,
            .stopping = stopping_,
            .abandoned = abandoned_,
            .cloud_event = decoded.info.cloud_event,
            .decoded = {decoded.message.get(), decoded.entry->handler->type}};
}

template <class Call>
void MessageProcessor::call_through_middleware(const Context& context, std::size_t depth, const Call& call) const {
    if (depth == worker_.middleware.size()) {
        call();
    } else {
        worker_.middleware[depth](context, [&] { call_through_middleware(context, depth + 1, call); });
    }
}

template <class Call>
void MessageProcessor::attempt_call(HandlerSlot& slot, const HandlerPolicy& policy, std::span<Context> contexts,
                                    Attempt& attempt, const Call& call) {
    std::optional<EitherStop> abandoned;
    if (policy.options.timeout > Duration::zero()) {
        abandoned.emplace(abandoned_,
                          slot.arm(worker_.clock, policy.options.timeout, worker_.options.retry_in_place_limit));
        for (Context& context : contexts) {
            context.abandoned = abandoned->token();
        }
    }
    const Context& first = contexts.front();
    attempt.started = Clock::now();
    HandlingScope scope{first.envelope}; // NOLINT(misc-const-correctness): the bus changes it
    try {
        traced_handle(worker_.bus->tracer(), first.transport, first.envelope, [&] {
            call_through_middleware(first, 0, [&] {
                attempt.reached_handler = true;
                call();
            });
        });
    } catch (...) {
        attempt.about_another = scope.is_about_another(std::current_exception());
        throw;
    }
}

std::size_t MessageProcessor::process(HandlerSlot& slot) {
    return slot.jobs.size() == 1 ? process_one(slot) : process_batch(slot);
}

std::size_t MessageProcessor::process_one(HandlerSlot& slot) {
    const Job& job = slot.jobs.front();
    Decoded decoded;
    Attempt attempt;
    slot.begin();
    try {
        decode(job, decoded);
        Context context = context_for(job, decoded);
        attempt_call(slot, *decoded.entry->policy, {&context, 1}, attempt,
                     [&] { decoded.entry->handler->call(decoded.message.get(), context); });
    } catch (...) {
        attempt.exception = std::current_exception();
    }
    decoded.message.reset(); // the next step copies the body, which may be large
    return conclude(slot, {&decoded, 1}, attempt);
}

std::size_t MessageProcessor::process_batch(HandlerSlot& slot) {
    const std::size_t group = slot.jobs.front().group;
    std::vector<Decoded> decoded;
    decoded.reserve(slot.jobs.size());
    const std::size_t undecodable = std::erase_if(slot.jobs, [&](const Job& job) {
        Decoded one;
        try {
            decode(job, one);
            if (one.entry->group != group) {
                throw DecodeError{"its type was read differently the second time; type_from must always give the same "
                                  "type for a message"};
            }
        } catch (...) {
            settle_failed(job, one.info, classify_failure(std::current_exception()), Settler::own_thread);
            return true;
        }
        decoded.push_back(std::move(one));
        return false;
    });
    if (decoded.empty()) {
        scheduler_.end_call(group);
        return undecodable;
    }
    std::vector<Context> contexts;
    std::vector<const void*> messages;
    contexts.reserve(decoded.size());
    for (std::size_t index = 0; index < decoded.size(); ++index) {
        contexts.push_back(context_for(slot.jobs[index], decoded[index]));
        contexts.back().batch = &contexts;
        messages.push_back(decoded[index].message.get());
    }
    const HandlerTable::Entry& entry = *decoded.front().entry;
    Attempt attempt;
    slot.begin();
    try {
        attempt_call(slot, *entry.policy, contexts, attempt, [&] { entry.handler->call_batch(messages, contexts); });
    } catch (...) {
        attempt.exception = std::current_exception();
    }
    return undecodable + conclude(slot, decoded, attempt);
}

std::size_t MessageProcessor::conclude(HandlerSlot& slot, std::span<const Decoded> decoded, const Attempt& attempt) {
    const auto [timed_out, settler] = slot.end();
    const std::vector<Job>& jobs = slot.jobs;
    scheduler_.end_call(jobs.front().group);
    if (attempt.started) {
        const auto elapsed = Clock::now() - *attempt.started;
        const std::lock_guard lock{worker_.counters_mutex};
        worker_.counters.handler_time.record(elapsed);
    }
    const bool is_batch = jobs.size() > 1;
    if (settler == Settler::watchdog) {
        return is_batch ? 0 : 1;
    }
    // Middleware that keeps one message from its handler has said nothing about the others.
    if (!timed_out && !attempt.exception && (attempt.reached_handler || !is_batch)) {
        for (std::size_t index = 0; index < jobs.size(); ++index) {
            settle_handled(jobs[index], decoded[index].info);
        }
        return jobs.size();
    }
    HandlerFailure failure;
    if (timed_out || attempt.exception) {
        failure = classify_failure(timed_out ? std::make_exception_ptr(timeout_error(*timed_out)) : attempt.exception);
    }
    if (is_batch && settler == Settler::own_thread) {
        if (failure.exception) {
            worker_.bus->log().warn("a batch of " + std::to_string(jobs.size()) + " " +
                                    in_quotes(decoded[0].info.type) +
                                    " failed, so they are tried singly: " + clipped_text(failure.details.message, 500));
        }
        try_singly(jobs);
        return 0;
    }
    if (attempt.about_another &&
        (failure.kind == HandlerFailure::Kind::undecodable || failure.kind == HandlerFailure::Kind::unrecoverable)) {
        failure.kind = HandlerFailure::Kind::ordinary;
    }
    for (std::size_t index = 0; index < jobs.size(); ++index) {
        settle_failed(jobs[index], decoded[index].info, failure, settler);
    }
    return jobs.size();
}

} // namespace consoomer::detail::messaging
