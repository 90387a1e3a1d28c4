#include "pending_requests.hpp"

#include <algorithm>

namespace consoomer::detail {

void PendingRequests::add(const std::shared_ptr<PendingRequest>& call) {
    const std::lock_guard lock{mutex_};
    requests_.emplace(call->correlation_id, call);
}

void PendingRequests::remove(const PendingRequest& call) {
    const std::lock_guard lock{mutex_};
    requests_.erase(call.correlation_id);
}

bool PendingRequests::forget(PendingRequest& call) {
    const std::lock_guard lock{mutex_};
    call.ended.clear();
    return requests_.erase(call.correlation_id) > 0;
}

bool PendingRequests::is_open(const PendingRequest& call) {
    const std::lock_guard lock{mutex_};
    return requests_.contains(call.correlation_id);
}

bool PendingRequests::await(PendingRequest& call, Clock::time_point until, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    return call.ended.wait(lock, until, stop, [&call] { return call.reply || call.failure; });
}

bool PendingRequests::contains(const std::string& correlation_id) {
    const std::lock_guard lock{mutex_};
    return requests_.contains(correlation_id);
}

bool PendingRequests::any_written() {
    const std::lock_guard lock{mutex_};
    return std::any_of(requests_.begin(), requests_.end(),
                       [](const auto& entry) { return entry.second->request->stage == Publish::Stage::written; });
}

void PendingRequests::answer(Inbound& reply) {
    const std::lock_guard lock{mutex_};
    const auto found = requests_.find(reply.content->properties.correlation_id.value_or(""));
    if (found == requests_.end() || Clock::now() > found->second->deadline) { // then its timeout ends it
        return;
    }
    const auto node = requests_.extract(found);
    PendingRequest& call = *node.mapped();
    if (reply.poison.empty()) {
        call.reply = EnvelopeAccess::received(std::move(reply.content), nullptr);
    } else {
        call.failure = {.kind = ErrorValue::Kind::decode, .message = "the reply was dropped: " + reply.poison};
    }
    call.ended.complete_due();
}

void PendingRequests::fail(const std::string& correlation_id, const ErrorValue& failure) {
    const std::lock_guard lock{mutex_};
    if (const auto node = requests_.extract(correlation_id)) {
        node.mapped()->failure = failure;
        node.mapped()->ended.complete_due();
    }
}

void PendingRequests::fail_written(const ErrorValue& failure) {
    fail_those(failure, true);
}

void PendingRequests::fail_all(const ErrorValue& failure) {
    fail_those(failure, false);
}

void PendingRequests::fail_those(const ErrorValue& failure, bool only_written) {
    const std::lock_guard lock{mutex_};
    std::erase_if(requests_, [&](const auto& entry) {
        PendingRequest& call = *entry.second;
        if (!only_written || call.request->stage == Publish::Stage::written) {
            call.failure = failure.during("waiting for a reply").for_send(true);
            call.ended.complete_due();
        }
        return call.failure.has_value();
    });
}

} // namespace consoomer::detail
