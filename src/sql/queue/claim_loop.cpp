#include "claim_loop.hpp"

#include "sql/dialects/dialect.hpp"

#include <consoomer/retry_policy.hpp>

#include <fmt/format.h>

namespace consoomer::sql::detail {

namespace {

using namespace std::chrono_literals;

Duration idle_interval(const Options& options) {
    const Duration chosen = options.check_delayed_interval;
    const Driver driver = options.database.driver;
    if (driver == Driver::sqlite || (driver == Driver::postgresql && options.use_notify)) {
        return chosen;
    }
    return chosen > 0s && chosen < 1s ? chosen : 1s;
}

Duration time_until(Seconds due) {
    const auto now = std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
    return std::min(due, this_second() + 24h) - now;
}

} // namespace

ClaimLoop::ClaimLoop(const Options& options, const Log& log, ConsumerState& state)
    : options_{options}, log_{log}, state_{state}, thread_{start_thread("consoomer-sql", log, [this] { run(); })} {}

ClaimLoop::~ClaimLoop() {
    halt_.request_stop();
    state_.wakeup.signal();
    thread_.join();
}

void ClaimLoop::run() {
    while (!stop_.stop_requested()) {
        try {
            iterate();
        } catch (const Deadlock&) {
            start_over();
        } catch (...) {
            recover();
        }
    }
}

// On MySQL, workers that share a table deadlock now and then. That is no outage, and no caller needs to hear of it.
void ClaimLoop::start_over() {
    renew_at_ = {};
    if (search_) {
        search_->restart();
    }
    const std::scoped_lock lock{state_.mutex};
    state_.claiming = false;
    state_.changed.notify_all();
}

// Callers wait for this thread, so it outlives any failure, also one in here.
void ClaimLoop::recover() noexcept {
    connection_.reset();
    if (stop_.stop_requested()) {
        return;
    }
    ++failures_;
    try {
        note_health(Outage::current());
        try {
            throw;
        } catch (const Error& error) {
            log_.debug(fmt::format("queue {}: {}", in_quotes(options_.queue_name), error.what()));
        } catch (...) {
            log_.current_exception("the SQL transport's thread");
        }
        const RetryPolicy backoff{{.delay = 50ms, .max_delay = 2s, .backoff = true}};
        consoomer::detail::sleep_unless_stopped(backoff.delay_after(failures_), stop_);
    } catch (...) {
        std::this_thread::sleep_for(50ms);
    }
}

// Settling and renewing come first: after an outage, our own lapsed claims would otherwise look free to us.
void ClaimLoop::iterate() {
    const bool has_work = read_demand();
    if (!connection_ && !has_work) {
        state_.wakeup.wait(never);
        return;
    }
    open();
    write_settlements();
    renew_claims();
    look_for_rows();
    if (std::exchange(failures_, 0) > 0) {
        note_health(std::nullopt);
    }
    if (connection_->wait(state_.wakeup, next_iteration(), stop_) && search_) {
        search_->announce();
    }
}

bool ClaimLoop::read_demand() {
    const std::scoped_lock lock{state_.mutex};
    if (generation_ != state_.generation) {
        search_.reset();
        if (state_.demand) {
            search_.emplace(state_.demand->types, idle_interval(options_));
        }
        generation_ = state_.generation;
    }
    if (std::exchange(state_.announced, false) && search_) {
        search_->announce();
    }
    return search_ || state_.claims.held() > 0 || !state_.claims.unwritten().empty();
}

void ClaimLoop::open() {
    if (!connection_) {
        connection_ = connect(options_, by_auto_setup(options_), stop_);
        watching_ = false;
        renew_at_ = {};
        if (options_.auto_setup) {
            create_table_if_missing(*connection_, options_, stop_);
        }
        const std::scoped_lock lock{state_.mutex};
        state_.connected = true;
        state_.metrics.reconnects += std::exchange(was_connected_, true) ? 1U : 0U;
    }
    if (search_ && !std::exchange(watching_, true)) {
        connection_->watch(stop_);
        search_->restart();
    }
}

void ClaimLoop::write_settlements() {
    std::unique_lock lock{state_.mutex};
    const std::vector<Claim> settled = state_.claims.unwritten();
    if (settled.empty()) {
        return;
    }
    lock.unlock();
    statements().settle(settled);
    if (search_ &&
        std::ranges::any_of(settled, [](const Claim& claim) { return claim.settlement != Settlement::remove; })) {
        search_->announce();
    }
    lock.lock();
    state_.claims.mark_written(settled.size());
    state_.stalled = false;
    state_.changed.notify_all();
}

void ClaimLoop::renew_claims() {
    if (Clock::now() < renew_at_) {
        return;
    }
    renew_at_ = deadline_after(Duration{options_.redeliver_timeout} / 3);
    const Seconds now = this_second();
    for (;;) {
        std::unique_lock lock{state_.mutex};
        const std::vector<Claim> due = state_.claims.begin_renewal(now);
        if (due.empty()) {
            return;
        }
        lock.unlock();
        const std::vector<RowId> kept = statements().renew(due);
        for (const Claim& claim : due) {
            const bool still_ours = std::ranges::find(kept, claim.id) != kept.end();
            if (!still_ours) {
                log_.warn(
                    fmt::format("row {} of queue {} is no longer claimed by this process, and may be handled twice: it "
                                "was removed, or its claim could not be renewed within redeliver_timeout",
                                claim.id, in_quotes(options_.queue_name)));
            }
            const std::scoped_lock ending{state_.mutex};
            state_.claims.end_renewal(claim.claim_id, still_ours);
        }
        wake_waiters(); // buffered rows whose claims had lapsed are safe again
    }
}

void ClaimLoop::look_for_rows() {
    if (!search_ || Clock::now() < search_->next_step()) {
        return;
    }
    std::unique_lock lock{state_.mutex};
    const std::size_t room = generation_ == state_.generation ? state_.room() : 0;
    if (room == 0) {
        return;
    }
    state_.claiming = true;
    lock.unlock();
    if (claim_rows(room)) {
        const auto due = statements().next_due(search_->pass_wall_time());
        search_->end_pass(Clock::now(), due ? std::optional{time_until(*due)} : std::nullopt);
    }
}

/// True if it reached the end of the queue.
bool ClaimLoop::claim_rows(std::size_t room) {
    connection_->begin(stop_);
    const Seconds now = this_second();
    std::vector<StoredRow> found = statements().lock_ready(now, room, search_->begin_step(Clock::now(), now));
    const bool exhausted = found.size() < room;
    std::list<Fetched> rows;
    std::vector<RowId> ids;
    for (StoredRow& row : found) {
        StoredMessage message = decode({std::move(row.columns.body), row.columns.headers});
        if (search_->wants(row, search_->filters_by_type() ? type_to_filter_by(message) : "")) {
            ids.push_back(row.id);
            rows.push_back({.id = row.id,
                            .redelivered = !row.delivered_at.empty(),
                            .message = std::make_shared<const StoredMessage>(std::move(message))});
        }
    }
    search_->end_step(Clock::now());
    statements().mark_claimed(ids, now);
    try {
        hold(rows, now);
        connection_->commit(stop_);
    } catch (...) {
        accept(rows, false, false);
        throw;
    }
    accept(rows, true, exhausted);
    return exhausted;
}

// Before the commit, since it allocates: a claim that we had no record of would hide its row until redeliver_timeout.
void ClaimLoop::hold(std::list<Fetched>& rows, Seconds claimed_at) {
    const std::scoped_lock lock{state_.mutex};
    for (Fetched& row : rows) {
        row.claim_id = state_.claims.add(row.id, claimed_at);
    }
}

// A commit that failed may have taken effect all the same, so its rows are released too.
void ClaimLoop::accept(std::list<Fetched>& rows, bool committed, bool exhausted) {
    const bool any = !rows.empty();
    {
        const std::scoped_lock lock{state_.mutex};
        const bool still_wanted = committed && generation_ == state_.generation;
        if (still_wanted) {
            state_.buffer.splice(state_.buffer.end(), rows);
        }
        for (const Fetched& unwanted : rows) {
            state_.claims.settle(unwanted.claim_id, Settlement::release);
        }
        state_.claiming = false;
        if (still_wanted) {
            state_.searching = !exhausted;
            state_.failure.reset();
        }
        state_.changed.notify_all();
    }
    if (any) {
        wake_waiters();
    }
}

void ClaimLoop::note_health(std::optional<Outage> failure) {
    {
        const std::scoped_lock lock{state_.mutex};
        state_.failure_reported = false;
        state_.connected = !failure;
        state_.claiming = false;
        state_.metrics.retries += failure ? 1U : 0U;
        state_.failure = std::move(failure);
    }
    wake_waiters();
}

Clock::time_point ClaimLoop::next_iteration() {
    const std::scoped_lock lock{state_.mutex};
    if (!state_.claims.unwritten().empty()) {
        return {};
    }
    return std::min(state_.claims.held() > 0 ? renew_at_ : never,
                    search_ && state_.room() > 0 ? search_->next_step() : never);
}

void ClaimLoop::wake_waiters() {
    state_.changed.notify_all();
    const std::scoped_lock lock{state_.notify_mutex};
    if (state_.notify) {
        state_.notify();
    }
}

} // namespace consoomer::sql::detail
