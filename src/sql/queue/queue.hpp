#pragma once

#include <consoomer/messenger/detail/backend.hpp>

#include "consumer.hpp"
#include "pool.hpp"
#include "statements.hpp"

#include <atomic>
#include <map>

namespace consoomer::sql::detail {

/// One queue in the table: a worker's backend, and the state behind `Transport`.
class Queue final : public consoomer::detail::Backend {
public:
    explicit Queue(Options options);
    Queue(const Queue&) = delete;
    Queue& operator=(const Queue&) = delete;
    ~Queue() override;

    [[nodiscard]] std::vector<std::string> queues() const override { return {options_.queue_name}; }
    void setup(const std::stop_token& stop) override;
    void send(Envelope envelope, const std::stop_token& stop) override { insert({&envelope, 1}, stop); }
    void start_consuming(consoomer::detail::Subscription subscription) override;
    std::optional<Envelope> poll() override;
    void stop_consuming(const std::stop_token& stop) override;
    [[nodiscard]] bool holds(const Envelope& envelope) override;
    bool ack(const Envelope& envelope) override { return settle(envelope, Settlement::remove, &Metrics::acked); }
    bool reject(const Envelope& envelope) override { return settle(envelope, Settlement::remove, &Metrics::rejected); }
    bool requeue(const Envelope& envelope) override {
        return settle(envelope, Settlement::release, &Metrics::requeued);
    }
    void close(const std::stop_token& stop) override;
    [[nodiscard]] Metrics metrics() const override;

    [[nodiscard]] const Options& options() const noexcept { return options_; }
    /// Returns the last id.
    RowId insert(std::span<const Envelope> envelopes, const std::stop_token& stop);
    /// Of this `queue_name` plus `suffix`. It lives as long as the queue.
    Consumer& consumer(const std::string& suffix = {});
    /// A connection that creates nothing.
    Pool::Lease lease(const std::stop_token& stop) { return pool().lease(IfMissing::fail, stop); }

    /// What `work(Statements&)` returns; with `auto_setup`, an empty value if the table is missing.
    template <class Work>
    auto query(const std::stop_token& stop, Work work) -> std::invoke_result_t<Work&, Statements&> {
        try {
            const Pool::Lease connection = lease(stop);
            Statements statements{*connection, options_, stop};
            return work(statements);
        } catch (const MissingTable&) {
            if (!options_.auto_setup) {
                throw;
            }
            return {};
        }
    }

private:
    /// Whether this is the child of a `fork()`, and the parent had used the queue.
    [[nodiscard]] bool inherited() const noexcept;
    void refuse_if_inherited() const;
    /// Comes before any lock, connection or thread.
    void bind_to_process();
    Pool& pool();

    RowId write(std::span<const NewRow> rows, const std::stop_token& stop);
    RowId write_or_set_up(std::span<const NewRow> rows, const std::stop_token& stop);
    bool settle(const Envelope& envelope, Settlement settlement, std::uint64_t Metrics::* counter);
    [[nodiscard]] std::vector<Consumer*> consumers() const;

    Options options_;
    /// Zero until the first use.
    std::atomic<std::uint64_t> process_ = 0;
    std::unique_ptr<Pool> pool_;
    mutable std::mutex mutex_;
    std::map<std::string, std::unique_ptr<Consumer>> consumers_;
    Consumer* subscribed_ = nullptr;
    Metrics sending_;
};

} // namespace consoomer::sql::detail
