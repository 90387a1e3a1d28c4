#include <consoomer/confirmation.hpp>

#include "sender.hpp"

namespace consoomer {

namespace {

void require_handle(bool held) {
    if (!held) {
        throw InvalidArgument{
            "this Confirmation or PendingReply has been moved from; use the one that it was moved to"};
    }
}

} // namespace

Confirmation::Confirmation(std::shared_ptr<detail::Sender> sender, std::shared_ptr<detail::Publish> publish) noexcept
    : sender_{std::move(sender)}, publish_{std::move(publish)} {}

Confirmation& Confirmation::operator=(Confirmation&& other) noexcept {
    if (this != &other) {
        release();
        sender_ = std::move(other.sender_);
        publish_ = std::move(other.publish_);
    }
    return *this;
}

Confirmation::~Confirmation() {
    release();
}

void Confirmation::release() noexcept {
    if (sender_ && !sender_->core_->is_in_forked_child()) {
        try {
            sender_->sends_.unwatch(*publish_, false);
        } catch (...) {
            sender_->core_->log().current_exception("a failed send could not be reported");
        }
    }
}

void Confirmation::wait(const std::stop_token& stop) const {
    require_handle(sender_ != nullptr);
    sender_->core_->require_own_process();
    if (!sender_->sends_.await_outcome(*publish_, stop)) {
        detail::ErrorValue::cancelled().for_send(true).raise();
    }
    if (publish_->failure) {
        publish_->failure->raise();
    }
}

bool Confirmation::ready() const {
    return !sender_ || sender_->core_->is_in_forked_child() || sender_->sends_.is_done(*publish_);
}

PendingReply::PendingReply(std::shared_ptr<detail::Sender> sender,
                           std::shared_ptr<detail::PendingRequest> call) noexcept
    : sender_{std::move(sender)}, call_{std::move(call)} {}

PendingReply& PendingReply::operator=(PendingReply&& other) noexcept {
    if (this != &other) {
        release();
        sender_ = std::move(other.sender_);
        call_ = std::move(other.call_);
    }
    return *this;
}

PendingReply::~PendingReply() {
    release();
}

void PendingReply::release() noexcept {
    if (sender_ && !sender_->core_->is_in_forked_child()) {
        sender_->requests_.remove(*call_);
    }
}

Envelope PendingReply::wait(const std::stop_token& stop) const {
    require_handle(sender_ != nullptr);
    sender_->core_->require_own_process();
    return sender_->await_reply(*call_, stop);
}

bool PendingReply::ready() const {
    const Clock::time_point now = Clock::now();
    return !sender_ || sender_->core_->is_in_forked_child() || now >= call_->deadline ||
           sender_->requests_.await(*call_, now, {});
}

} // namespace consoomer
