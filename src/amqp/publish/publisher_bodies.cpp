// What the publisher has a claim check's store do: keep the bodies of sends, and give back those of replies.
#include "publisher.hpp"

#include "amqp/store/claim_check.hpp"

#include <algorithm>

namespace consoomer::detail {

namespace {

/// For a store that hangs, as a mount can. It is late enough for one that ends by itself to give its own reason.
Clock::time_point store_deadline(const Options& options, std::size_t bytes) {
    using Seconds = std::chrono::duration<double>;
    constexpr double seconds_per_byte = 10.0 / (1U << 20U);
    constexpr Seconds longest = std::chrono::years{1};
    if (options.claim_check.timeout <= Duration::zero()) {
        return never;
    }
    Seconds limit = (2 * Seconds{options.claim_check.timeout}) + Seconds{static_cast<double>(bytes) * seconds_per_byte};
    if (options.retry.enabled) {
        limit = (limit + options.retry.max_delay) * static_cast<double>(options.retry.count);
    }
    return deadline_after(std::chrono::duration_cast<Duration>(std::min(limit, longest)));
}

} // namespace

/// The send stays first in the queue meanwhile, which keeps the order.
void Publisher::store_body(const Publish& publish) {
    if (storing_id_ == publish.id) {
        return;
    }
    core_->send_stores().cancel(); // that of a send which has ended
    const auto reference = std::make_shared<BodyReference>();
    core_->send_stores().start(
        [claim_check = core_->claim_check(), content = EnvelopeAccess::content(publish.message.envelope),
         origin = publish.message.body_origin, reference](const std::stop_token& stop) {
            *reference = claim_check->store(content->body, origin.get(), stop);
        },
        [this, reference](const std::optional<ErrorValue>& failure) { on_body_stored(*reference, failure); });
    storing_id_ = publish.id;
    store_deadline_ = store_deadline(core_->options(), publish.message.envelope.body().size());
}

void Publisher::expire_store(Clock::time_point now) {
    if (now < store_deadline_) {
        return;
    }
    core_->send_stores().cancel();
    on_body_stored({}, ErrorValue{.kind = ErrorValue::Kind::store,
                                  .message = "the claim_check store did not answer in time (" +
                                             setting("claim_check_timeout", core_->options().claim_check.timeout) +
                                             "); check its mount or its server",
                                  .retryable = true});
}

void Publisher::on_body_stored(const BodyReference& reference, const std::optional<ErrorValue>& failure) {
    const std::uint64_t id = std::exchange(storing_id_, 0);
    store_deadline_ = never;
    last_progress_ = Clock::now();
    for (auto& publish : take_queued()) {
        if (failure && publish->message.body == Outgoing::Body::to_store) { // each would wait out the same outage
            fail(std::move(publish), *failure);
            continue;
        }
        if (publish->id == id) {
            publish->message.refer_to(reference);
        }
        queued_.push_back(std::move(publish));
    }
    pump();
}

void Publisher::on_reply(Inbound& reply) {
    if (!reply.poison.empty() || !BodyReference::is_in(reply.content->body, reply.content->headers)) {
        requests_->answer(reply);
        return;
    }
    if (!core_->claim_check()) {
        reply.poison = "its body is in a store; set this transport's claim_check to the same store as the replier does";
        requests_->answer(reply);
        return;
    }
    std::string id = reply.content->properties.correlation_id.value_or("");
    if (!requests_->contains(id)) {
        return;
    }
    const auto message = std::make_shared<Envelope>(EnvelopeAccess::received(std::move(reply.content), nullptr));
    core_->reply_loads().start([claim_check = core_->claim_check(),
                                message](const std::stop_token& stop) { *message = claim_check->load(*message, stop); },
                               [this, message, id = std::move(id)](const std::optional<ErrorValue>& failure) {
                                   if (failure) {
                                       requests_->fail(id, failure->during("loading the reply").for_send(true));
                                       return;
                                   }
                                   Inbound loaded{
                                       .content = std::const_pointer_cast<Content>(EnvelopeAccess::content(*message))};
                                   requests_->answer(loaded);
                               });
}

} // namespace consoomer::detail
