#pragma once

#include "failure_routing.hpp"

#include <consoomer/messenger/detail/backend.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <stop_token>
#include <utility>

namespace consoomer::detail::messaging {

/// One source of messages during one run: a transport's queues, or their suspect queues. A handler can outlast the
/// run, so once the source is closed it answers for its backend. Thread-safe.
class MessageSource {
public:
    MessageSource(FailurePolicy policy, std::unique_ptr<Backend> backend, Subscription subscription)
        : policy_{std::move(policy)}, backend_{std::move(backend)}, subscription_{std::move(subscription)} {}

    [[nodiscard]] const FailurePolicy& policy() const noexcept { return policy_; }
    [[nodiscard]] const MessageFormat& format() const noexcept { return *policy_.format; }
    [[nodiscard]] bool has_suspects() const noexcept { return !subscription_.suffix.empty(); }
    [[nodiscard]] Metrics metrics() const { return backend_->metrics(); }

    [[nodiscard]] FailedMessage failed_message(Envelope envelope, std::size_t retry_count) const {
        std::string queue = envelope.stamp<ReceivedStamp>()->queue;
        queue.resize(queue.size() - subscription_.suffix.size());
        return {std::move(envelope), std::move(queue), retry_count};
    }

    void start() {
        while_open([this] { backend_->start_consuming(subscription_); });
    }
    void stop(const std::stop_token& cut_short) {
        while_open([&] { backend_->stop_consuming(cut_short); });
    }
    std::optional<Envelope> poll() {
        return while_open([this] { return backend_->poll(); });
    }
    bool ack(const Envelope& envelope) {
        return while_open([&] { return backend_->ack(envelope); });
    }
    bool reject(const Envelope& envelope) {
        return while_open([&] { return backend_->reject(envelope); });
    }
    bool requeue(const Envelope& envelope) {
        return while_open([&] { return backend_->requeue(envelope); });
    }

    void close(const std::stop_token& cut_short) {
        {
            const std::lock_guard lock{gate_};
            closed_ = true;
        }
        backend_->close(cut_short);
    }

    /// Its messages that wait with the redeliverer.
    std::atomic<std::size_t> held{0};

private:
    template <class Action>
    std::invoke_result_t<Action> while_open(Action action) {
        const std::shared_lock lock{gate_};
        return closed_ ? std::invoke_result_t<Action>() : action();
    }

    FailurePolicy policy_;
    std::unique_ptr<Backend> backend_;
    Subscription subscription_;
    std::shared_mutex gate_;
    bool closed_ = false;
};

} // namespace consoomer::detail::messaging
