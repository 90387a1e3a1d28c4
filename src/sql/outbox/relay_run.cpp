#include "batch_sender.hpp"
#include "lease.hpp"
#include "relay_state.hpp"

#include "messenger/worker/stop_timer.hpp"
#include <consoomer/retry_policy.hpp>

#include <fmt/format.h>

namespace consoomer::sql::detail {

namespace {

using consoomer::detail::sleep_unless_stopped;

constexpr std::chrono::seconds relay_stop_timeout{3};
constexpr std::chrono::seconds relay_review_interval{1};
/// A relay that has failed for this long lets a standby try, which may have a better way to the broker.
constexpr std::chrono::seconds relay_longest_failure{10};
constexpr RetryOptions relay_backoff{.max_delay = std::chrono::seconds{2}, .backoff = true};

/// On a connection of its own, since the count matters most while the relay is stuck.
void count_backlog(RelayState& relay, const std::stop_token& stop) {
    const Options& options = relay.outbox.options();
    std::unique_ptr<Connection> connection;
    Clock::duration pause{};
    do {
        pause = std::chrono::seconds{1};
        try {
            if (!connection) {
                connection = connect(options, IfMissing::fail, stop);
            }
            const Clock::time_point began = Clock::now();
            relay.record(OutboxTable{*connection, options, stop}.backlog());
            // A long table takes a twentieth of the time.
            pause = std::clamp<Clock::duration>(20 * (Clock::now() - began), pause, std::chrono::minutes{1});
        } catch (const std::exception&) { // the relay meets the same trouble, and reports it
            connection.reset();
        }
    } while (sleep_unless_stopped(std::chrono::ceil<Duration>(pause), stop));
}

class RelayRun {
public:
    RelayRun(RelayState& relay, const std::stop_token& stop)
        : relay_{relay}, options_{relay.outbox.options()}, stop_{stop}, limit_{relay.options.batch_size} {}

    void run() {
        const StoppableThread timer =
            consoomer::detail::messaging::stop_timer(relay_.log, abort_, stop_, relay_stop_timeout);
        const StoppableThread counter{"consoomer-count", relay_.log,
                                      [this](const std::stop_token& ended) { count_backlog(relay_, ended); }};
        const std::stop_callback on_stop{stop_, [this] { wakeup_.signal(); }};
        while (!stop_.stop_requested()) {
            try {
                step();
            } catch (const Error& error) {
                if (stop_.stop_requested()) {
                    return;
                }
                if (!error.retryable()) {
                    throw;
                }
                back_off(error);
            }
        }
    }

private:
    void step() {
        if (!prepared_) {
            if (options_.auto_setup) {
                relay_.outbox.setup(stop_);
            }
            relay_.target->connect(stop_); // a relay that could not send must not keep the others waiting
            prepared_ = true;
        }
        if (!lease_) {
            lease_.emplace(options_, relay_.log);
        }
        if (!lease_->held()) {
            stand_by();
            return;
        }
        set_active(true);
        if (!connection_) {
            auto connection = connect(options_, IfMissing::fail, stop_);
            connection->watch(stop_);
            connection_ = std::move(connection);
        }
        remove_confirmed();
        const std::vector<WaitingRow> rows = read();
        if (rows.empty()) {
            succeeded();
            await_rows();
        } else {
            send(rows);
        }
    }

    void stand_by() {
        connection_.reset();
        position_ = {};
        if (active_.value_or(false)) {
            set_active(false);
        }
        if (!lease_->wait(active_ ? deadline_after(relay_review_interval) : Clock::now(), stop_) &&
            !stop_.stop_requested()) {
            set_active(false);
            succeeded();
        }
    }

    std::vector<WaitingRow> read() {
        OutboxTable table{*connection_, options_, stop_};
        if (!table.needs_position()) {
            return table.read({}, limit_);
        }
        if (const Clock::time_point began = Clock::now(); began >= next_review_) {
            table.review(position_);
            next_review_ = began + std::max<Clock::duration>(relay_review_interval, 20 * (Clock::now() - began));
        }
        std::vector<WaitingRow> rows = table.read(position_, limit_);
        std::vector<RowId> ids(rows.size());
        std::ranges::transform(rows, ids.begin(), [](const WaitingRow& row) { return row.key.id; });
        position_.advance(ids);
        return rows;
    }

    void await_rows() {
        const Clock::time_point deadline = deadline_after(relay_.options.poll_interval);
        while (!stop_.stop_requested() && Clock::now() < deadline && !connection_->wait(wakeup_, deadline, stop_)) {
        }
    }

    void send(const std::vector<WaitingRow>& rows) {
        BatchOutcome outcome = send_batch(
            *relay_.target, rows, [this] { return lease_->held() && !stop_.stop_requested(); }, abort_.get_token());
        if (outcome.confirmed.size() + outcome.refused.size() < rows.size()) {
            position_ = {};
        }
        confirmed_ = std::move(outcome.confirmed);
        if (!confirmed_.empty()) {
            remove_confirmed();
            succeeded();
        }
        set_aside(outcome.refused);
        if (outcome.failure) {
            std::rethrow_exception(outcome.failure);
        }
        // After a batch that its bytes have cut short, the next need not weigh many more rows.
        std::size_t bytes = 0;
        for (const WaitingRow& row : rows) {
            bytes += row.row.columns.body.size() + row.row.columns.headers.size();
        }
        limit_ = std::min(relay_.options.batch_size, 2 * (bytes > batch_bytes / 2 ? rows.size() : limit_));
    }

    /// They outlast an outage of the database, which so repeats no message.
    void remove_confirmed() {
        if (confirmed_.empty()) {
            return;
        }
        OutboxTable{*connection_, options_, abort_.get_token()}.remove(confirmed_);
        relay_.update([this](RelayMetrics& metrics) {
            metrics.sent += confirmed_.size();
            metrics.health.last_activity = std::chrono::system_clock::now();
        });
        confirmed_.clear();
    }

    void set_aside(const std::vector<RefusedRow>& refused) {
        if (refused.empty()) {
            return;
        }
        const std::stop_token abort = abort_.get_token();
        OutboxTable table{*connection_, options_, abort};
        std::vector<RowKey> keys;
        connection_->begin(abort);
        for (const RefusedRow& each : refused) {
            table.copy_to_failed(*each.row, each.error_class, each.error);
            keys.push_back(each.row->key);
        }
        table.remove(keys);
        connection_->commit(abort);
        relay_.update([&keys](RelayMetrics& metrics) { metrics.set_aside += keys.size(); });
        relay_.log.error(fmt::format("row {} of outbox {}{} set aside, where 'consoomer failed list DATABASE --outbox' "
                                     "shows it: {}",
                                     keys.front().id, in_quotes(options_.table_name),
                                     keys.size() > 1 ? fmt::format(" and {} more are", keys.size() - 1) : " is",
                                     refused.front().error));
    }

    void set_active(bool active) {
        if (std::exchange(active_, active) == active) {
            return;
        }
        relay_.update([active](RelayMetrics& metrics) { metrics.active = active; });
        relay_.log.info(fmt::format("the relay of outbox {} {}", in_quotes(options_.table_name),
                                    active ? "is active" : "stands by"));
        if (relay_.options.on_active) {
            relay_.options.on_active(active);
        }
    }

    void succeeded() {
        failures_ = 0;
        last_error_.clear();
        relay_.update([](RelayMetrics& metrics) { metrics.health.connected = true; });
    }

    void back_off(const Error& error) {
        relay_.update([](RelayMetrics& metrics) {
            ++metrics.failures;
            metrics.health.connected = false;
        });
        if (std::exchange(last_error_, error.what()) != error.what()) {
            relay_.log.warn(
                fmt::format("the relay of outbox {} will try again: {}", in_quotes(options_.table_name), error.what()));
        }
        if (failures_++ == 0) {
            failing_since_ = Clock::now();
        }
        position_ = {};
        // Each further attempt then repeats one message at most, and a batch that took too long to read is not retried.
        limit_ = 1;
        if (connection_ && !connection_->reusable()) {
            connection_.reset();
        }
        prepared_ = prepared_ && dynamic_cast<const DatabaseError*>(&error) == nullptr; // a table may be missing
        if (lease_ && active_.value_or(false) && Clock::now() - failing_since_ > relay_longest_failure) {
            lease_.reset();
            connection_.reset();
            prepared_ = false;
            failing_since_ = Clock::now();
            set_active(false);
        }
        sleep_unless_stopped(RetryPolicy{relay_backoff}.delay_after(failures_), stop_);
    }

    RelayState& relay_;
    const Options& options_;
    const std::stop_token& stop_;
    /// Follows `stop_` after a while, and ends the waits for the rows in flight.
    std::stop_source abort_;
    Wakeup wakeup_;
    bool prepared_ = false;
    std::optional<Lease> lease_;
    /// Nothing until the first answer about the lease.
    std::optional<bool> active_;
    /// Only while it is active.
    std::unique_ptr<Connection> connection_;
    ReadPosition position_;
    Clock::time_point next_review_;
    std::size_t limit_;
    /// And not deleted yet.
    std::vector<RowKey> confirmed_;
    /// In a row.
    std::size_t failures_ = 0;
    Clock::time_point failing_since_;
    std::string last_error_;
};

} // namespace

void run_relay(RelayState& relay, const std::stop_token& stop) {
    RelayRun{relay, stop}.run();
}

} // namespace consoomer::sql::detail
