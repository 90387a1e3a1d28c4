#pragma once

#include "failure_routing.hpp"

#include <consoomer/messenger/detail/backend.hpp>

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <stop_token>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {

class Throttle;

/// Adds a consuming backend's figures to its transport's.
void add_deliveries(Metrics& sum, const Metrics& part);
void add_health(Health& sum, const Health& part);

/// One source of messages during one run: a transport's queues, or their suspect queues. A handler can outlast the
/// run, so once the source is closed it answers for its backend. Thread-safe.
class MessageSource {
public:
    struct Settings {
        Subscription subscription{};
        std::function<std::unique_ptr<Backend>()> open{};
        /// Its place in the order of priority.
        std::size_t rank = 0;
        bool partitioned = false;
        bool is_amqp = false;
        /// Once it is withdrawn, its messages go back all together when it closes. Requeued one by one, they would come
        /// to us again behind later ones, and a quorum queue would keep them in that order.
        bool returns_by_closing = false;
        /// Null unless its transport has one.
        Throttle* throttle = nullptr;
    };

    /// How far it is in being withdrawn.
    enum class Phase { consuming, finishing, stopped };

    MessageSource(FailurePolicy policy, Settings settings)
        : policy_{std::move(policy)}, settings_{std::move(settings)}, backend_{settings_.open()} {}

    [[nodiscard]] const FailurePolicy& policy() const noexcept { return policy_; }
    [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
    [[nodiscard]] const MessageFormat& format() const noexcept { return *policy_.format; }
    [[nodiscard]] bool has_suspects() const noexcept { return !settings_.subscription.suffix.empty(); }
    [[nodiscard]] Metrics metrics() const;

    [[nodiscard]] FailedMessage failed_message(Envelope envelope, std::size_t retry_count) const {
        std::string queue = envelope.stamp<ReceivedStamp>()->queue;
        queue.resize(queue.size() - settings_.subscription.suffix.size());
        return {std::move(envelope), std::move(queue), retry_count};
    }

    // A pause or the run's end withdraws the source: none of its messages may begin. A resume does not undo that by
    // itself, since some may have been given back, and the later ones must follow.
    void pause() noexcept { state_ |= paused_bit | withdrawn_bit; }
    void resume() noexcept { state_ &= ~paused_bit; }
    void end() noexcept { state_ |= ended_bit; }
    [[nodiscard]] bool withdrawn() const noexcept { return state_.load() != 0; }
    /// Ends the withdrawal, unless it is paused or ended.
    bool try_to_restore() noexcept {
        unsigned expected = withdrawn_bit;
        return state_.compare_exchange_strong(expected, 0);
    }

    void start() {
        if (!withdrawn()) {
            while_open([this] { backend_->start_consuming(settings_.subscription); });
        }
    }
    void stop(const std::stop_token& cut_short) {
        while_open([&] { backend_->stop_consuming(cut_short); });
    }
    std::optional<Envelope> poll() {
        return while_open([this] { return backend_->poll(); });
    }
    /// Empty unless the worker's thread is to sleep in the backend. The sleep does not hold up `close`.
    IoWait io_wait() {
        return settings_.subscription.serves_io ? while_open([this] { return backend_->io_wait(); }) : IoWait{};
    }
    bool holds(const Envelope& envelope) {
        return while_open([&] { return backend_->holds(envelope); });
    }
    bool ack(const Envelope& envelope) {
        return while_open([&] { return backend_->ack(envelope); });
    }
    bool reject(const Envelope& envelope) {
        return while_open([&] { return backend_->reject(envelope); });
    }
    void requeue(const Envelope& envelope);

    void close(const std::stop_token& cut_short);
    /// After `close`, with no message out: takes a new backend.
    void reopen();

    /// Its messages that wait with the redeliverer.
    std::atomic<std::size_t> held{0};
    /// Its messages that wait in the backlog or are out of it.
    std::atomic<std::size_t> scheduled{0};
    /// Of its latest message. Under the scheduler's intake mutex.
    std::uint64_t generation = 0;
    /// For the thread that called `run` or `drain`.
    Phase phase = Phase::stopped;

private:
    static constexpr unsigned paused_bit = 1;
    static constexpr unsigned withdrawn_bit = 2;
    static constexpr unsigned ended_bit = 4;

    template <class Action>
    std::invoke_result_t<Action> while_open(Action action) {
        const std::shared_lock lock{gate_};
        return closed_ ? std::invoke_result_t<Action>() : action();
    }

    FailurePolicy policy_;
    Settings settings_;
    std::atomic<unsigned> state_{0};
    std::shared_mutex gate_;
    bool closed_ = false;
    /// Guards the rest. `backend_` changes only under both locks.
    mutable std::mutex mutex_;
    std::unique_ptr<Backend> backend_;
    Metrics of_earlier_backends_;
    /// Dropped before the backend closes, they would be requeued.
    std::vector<Envelope> kept_;
};

} // namespace consoomer::detail::messaging
