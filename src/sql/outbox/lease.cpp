#include "lease.hpp"

#include "sql/queue/codec.hpp"

#include "common/waiting.hpp"
#include <consoomer/retry_policy.hpp>

#include <fmt/format.h>

namespace consoomer::sql::detail {

namespace {

constexpr std::chrono::milliseconds lease_renewal_interval{750};
constexpr std::chrono::milliseconds lease_check_interval{250};

Options lease_options(const Options& outbox) {
    Options options = with_table_suffix(outbox, lease_suffix);
    options.query_timeout = std::min<Duration>(options.query_timeout, Lease::lifetime); // a later answer is of no use
    return options;
}

} // namespace

Lease::Lease(const Options& outbox, const Log& log)
    : options_{lease_options(outbox)}, holder_{new_message_id()},
      thread_{"consoomer-lease", log, [this](const std::stop_token& stop) { keep(stop); }} {}

bool Lease::wait(Clock::time_point deadline, const std::stop_token& stop) {
    using consoomer::detail::wait_for;
    std::unique_lock lock{mutex_};
    wait_for(lock, changed_, consoomer::detail::never, stop, [this] { return attempted_; });
    wait_for(lock, changed_, deadline, stop, [this] { return held() || outage_; });
    if (!held() && outage_) {
        outage_->raise();
    }
    return held();
}

void Lease::keep(const std::stop_token& stop) {
    do {
        const Clock::time_point began = Clock::now();
        std::optional<Outage> outage;
        try {
            held_until_ = take_or_renew(stop) ? began + lifetime : Clock::time_point::min();
        } catch (...) {
            outage = Outage::current();
            connection_.reset();
        }
        const std::lock_guard lock{mutex_};
        attempted_ = true;
        outage_ = std::move(outage);
        changed_.notify_all();
    } while (consoomer::detail::sleep_unless_stopped(
        held() && connection_ ? lease_renewal_interval : lease_check_interval, stop));
    release();
}

// A renewal that lies in the future lapses too, so that a clock that is set back cannot stop every relay.
bool Lease::take_or_renew(const std::stop_token& stop) {
    if (!connection_) {
        connection_ = connect(options_, IfMissing::fail, stop);
    }
    // No stop token: a statement that was cut short would leave no connection to release the lease on.
    const auto run = [this](const std::string& sql) { return connection_->run(sql, {}, {}); };
    const OutboxDialect& dialect = outbox_dialect_of(options_);
    const std::string table = table_identifier(options_);
    const std::string available =
        fmt::format("(holder = '{}' OR abs({} - renewed_ms) > {})", holder_, dialect.now_ms, lifetime.count());
    // A standby only reads, since on SQLite any write would lock the application out.
    const Result state = run(fmt::format("SELECT CASE WHEN {} THEN 1 END FROM {} WHERE id = 1", available, table));
    if (state.empty()) {
        run(fmt::format(fmt::runtime(dialect.insert_if_new), table + " (id, holder, renewed_ms) VALUES (1, '', 0)"));
    } else if (state[0][0].empty()) {
        return false;
    }
    run(fmt::format("UPDATE {} SET holder = '{}', renewed_ms = {} WHERE id = 1 AND {}", table, holder_, dialect.now_ms,
                    available));
    return !run(fmt::format("SELECT 1 FROM {} WHERE id = 1 AND holder = '{}'", table, holder_)).empty();
}

void Lease::release() noexcept {
    try {
        if (held() && connection_) {
            connection_->run(fmt::format("UPDATE {} SET holder = '', renewed_ms = 0 WHERE id = 1 AND holder = '{}'",
                                         table_identifier(options_), holder_),
                             {}, {});
        }
    } catch (const std::exception&) { // it lapses by itself
    }
}

} // namespace consoomer::sql::detail
