#include "pending_requests.hpp"

#include <algorithm>

namespace consoomer::detail {

void OpenCalls::add(const std::shared_ptr<Call>& call) {
    const std::lock_guard lock{mutex_};
    calls_.emplace(call->correlation_id, call);
}

void OpenCalls::remove(const Call& call) {
    const std::lock_guard lock{mutex_};
    calls_.erase(call.correlation_id);
}

bool OpenCalls::await(Call& call, Clock::time_point until, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    return call.ended.wait(lock, until, stop, [&call] { return call.reply || call.failure; });
}

bool OpenCalls::any_written() {
    const std::lock_guard lock{mutex_};
    return std::any_of(calls_.begin(), calls_.end(),
                       [](const auto& entry) { return entry.second->request->stage == Publish::Stage::written; });
}

void OpenCalls::answer(Inbound& reply) {
    const std::lock_guard lock{mutex_};
    const auto node = calls_.extract(reply.content->properties.correlation_id.value_or(""));
    if (!node || Clock::now() > node.mapped()->deadline) {
        return;
    }
    Call& call = *node.mapped();
    if (reply.poison.empty()) {
        call.reply = EnvelopeAccess::received(std::move(reply.content), nullptr);
    } else {
        call.failure = {.kind = Failure::Kind::decode, .message = "the reply was dropped: " + reply.poison};
    }
    call.ended.notify_all();
}

void OpenCalls::fail(const std::string& correlation_id, const Failure& failure) {
    const std::lock_guard lock{mutex_};
    if (const auto node = calls_.extract(correlation_id)) {
        node.mapped()->failure = failure;
        node.mapped()->ended.notify_all();
    }
}

void OpenCalls::fail_written(const Failure& failure) {
    fail_those(failure, true);
}

void OpenCalls::fail_all(const Failure& failure) {
    fail_those(failure, false);
}

void OpenCalls::fail_those(const Failure& failure, bool only_written) {
    const std::lock_guard lock{mutex_};
    std::erase_if(calls_, [&](const auto& entry) {
        Call& call = *entry.second;
        if (!only_written || call.request->stage == Publish::Stage::written) {
            call.failure = failure.during("waiting for a reply").for_send(true);
            call.ended.notify_all();
        }
        return call.failure.has_value();
    });
}

} // namespace consoomer::detail
