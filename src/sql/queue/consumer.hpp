#pragma once

#include "claim_loop.hpp"
#include "consumer_state.hpp"

namespace consoomer::sql::detail {

/// The caller's side of consuming one `queue_name`: it hands out what the claim loop has claimed, and leaves
/// settlements for the claim loop to write. Thread-safe. Envelopes may outlive it.
class Consumer {
public:
    explicit Consumer(Options options);
    Consumer(const Consumer&) = delete;
    Consumer& operator=(const Consumer&) = delete;
    ~Consumer() { close({}); }

    /// Does nothing if it is consuming already.
    void start(Demand demand, std::function<void()> notify);
    void stop(const std::stop_token& stop);
    /// A second call waits for the first.
    void close(const std::stop_token& stop);
    /// This transport has sent a row.
    void announce();

    std::optional<Envelope> poll();
    std::vector<Envelope> get(Duration timeout, const std::stop_token& stop);

    /// False too if another consumer delivered the envelope.
    [[nodiscard]] bool holds(const Envelope& envelope) const;
    /// Nothing if another consumer delivered the envelope.
    std::optional<bool> settle(const Envelope& envelope, Settlement settlement, std::uint64_t Metrics::* counter);
    void flush(const std::stop_token& stop);

    /// For rows that were claimed on another connection: the claim loop renews the claim, and writes its settlement.
    ClaimId adopt(RowId id, Seconds claimed_at);
    [[nodiscard]] bool holds(ClaimId claim_id) const;
    void settle(ClaimId claim_id, Settlement settlement);
    /// Waits a few seconds at most for what is unwritten, and does not throw.
    void drain(const std::stop_token& stop);

    /// Adds its counters. `connected` becomes false if this connection is down.
    void report(Metrics& metrics, std::optional<bool>& connected) const;

private:
    using Lock = std::unique_lock<std::mutex>;

    void start_claim_loop();
    void end_demand();
    std::optional<Envelope> take();
    void throw_new_failure();
    void drain(Lock& lock, const std::stop_token& stop);

    Options options_;
    Log log_;
    std::shared_ptr<ConsumerState> state_ = std::make_shared<ConsumerState>();
    /// Guarded by the state's mutex, like the rest.
    std::unique_ptr<ClaimLoop> claim_loop_;
    bool closed_ = false;
    bool close_ended_ = false;
};

} // namespace consoomer::sql::detail
