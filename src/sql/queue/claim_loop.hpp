#pragma once

#include "consumer_state.hpp"
#include "search.hpp"

namespace consoomer::sql::detail {

/// The thread that claims rows, renews the claims and writes what became of them, on a connection of its own. It
/// connects when there is work, and again with backoff after any failure.
class ClaimLoop {
public:
    /// The arguments must outlive it.
    ClaimLoop(const Options& options, const Log& log, ConsumerState& state);
    ClaimLoop(const ClaimLoop&) = delete;
    ClaimLoop& operator=(const ClaimLoop&) = delete;
    /// Ends at once, whatever is unwritten.
    ~ClaimLoop();

private:
    void run();
    void start_over();
    void recover() noexcept;
    void iterate();
    bool read_demand();
    void open();
    void write_settlements();
    void renew_claims();
    void look_for_rows();
    bool claim_rows(std::size_t room);
    void hold(std::list<Fetched>& rows, Seconds claimed_at);
    void accept(std::list<Fetched>& rows, bool committed, bool exhausted);
    void note_health(std::optional<Outage> failure);
    [[nodiscard]] Clock::time_point next_iteration();
    void wake_waiters();
    [[nodiscard]] Statements statements() { return {*connection_, options_, stop_}; }

    const Options& options_;
    const Log& log_;
    ConsumerState& state_;
    std::stop_source halt_;
    std::stop_token stop_ = halt_.get_token();

    std::unique_ptr<Connection> connection_;
    bool was_connected_ = false;
    bool watching_ = false;
    std::size_t failures_ = 0;
    std::optional<Search> search_;
    std::uint64_t generation_ = 0;
    Clock::time_point renew_at_;
    std::thread thread_;
};

} // namespace consoomer::sql::detail
