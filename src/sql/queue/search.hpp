#pragma once

#include "common/waiting.hpp"
#include "statements.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace consoomer::sql::detail {

using consoomer::detail::never;

/// Decides when a consumer looks for rows, and where. No I/O and no locking.
///
/// A pass reads the ready rows in steps, until a step comes back short. Rows of types that are left to other workers
/// stay in the table and may be many. So a pass goes on from where it was, the database skips the types that are known
/// to be left, and a pause follows that keeps the time spent on such rows to a small share.
class Search {
public:
    /// An `idle_interval` of zero is never.
    Search(std::optional<std::vector<std::string>> types, Duration idle_interval)
        : types_{std::move(types)}, idle_interval_{idle_interval} {}

    /// The queue may have changed.
    void announce() noexcept { announced_ = true; }

    /// Forgets the pass, as after a lost connection.
    void restart() noexcept {
        in_pass_ = false;
        announced_ = true;
        rested_at_ = {};
    }

    [[nodiscard]] Clock::time_point next_step() const noexcept {
        if (in_pass_) {
            return {};
        }
        return announced_ ? rested_at_ : std::max(rested_at_, std::min(row_due_at_, routine_at_));
    }

    /// Returns what the step can skip; null while every row has been wanted.
    const PassedOver* begin_step(Clock::time_point now, Seconds wall_time) {
        // Under a backlog a pass never ends, and would miss the rows that are released behind it.
        if (!in_pass_ || now - pass_began_ > std::max<Clock::duration>(std::chrono::seconds{1}, 10 * cost())) {
            had_cause_ = in_pass_ || announced_ || now >= row_due_at_;
            in_pass_ = true;
            announced_ = false;
            pass_began_ = now;
            pass_wall_time_ = wall_time;
            longest_step_ = fruitless_ = {};
            passed_over_.position.reset();
        }
        step_began_ = now;
        step_found_ = false;
        step_in_order_ = leaves_rows_;
        return leaves_rows_ ? &passed_over_ : nullptr;
    }

    [[nodiscard]] bool filters_by_type() const noexcept { return types_.has_value(); }

    /// Call it for each row of the step, in order. A row with no type is wanted, so that it can be parked.
    bool wants(const StoredRow& row, std::string_view type) {
        if (step_in_order_) {
            passed_over_.position = {row.available_at, row.id};
            passed_over_.delivered_at = row.delivered_at;
        }
        if (!types_ || type.empty() || std::ranges::find(*types_, type) != types_->end()) {
            step_found_ = true;
            return true;
        }
        leaves_rows_ = true;
        learn_lead(row.columns.headers, type);
        return false;
    }

    void end_step(Clock::time_point now) noexcept {
        longest_step_ = std::max(longest_step_, now - step_began_);
        fruitless_ += step_found_ ? Clock::duration{} : now - step_began_;
    }

    /// What was due by then has been seen, once the pass ends.
    [[nodiscard]] Seconds pass_wall_time() const noexcept { return pass_wall_time_; }

    /// `until_due` is the time until a delay or a claim ends.
    void end_pass(Clock::time_point now, std::optional<Duration> until_due) noexcept {
        in_pass_ = false;
        rested_at_ = now + std::min<Clock::duration>(4 * cost(), std::chrono::seconds{30});
        row_due_at_ = until_due ? deadline_after(*until_due, now) : never;
        routine_at_ = consoomer::detail::deadline_or_never(idle_interval_, now);
        // A row that we skipped as locked may have been locked by a worker that then left it, and nothing says so.
        if (had_cause_) {
            routine_at_ = std::min(routine_at_, now + std::chrono::seconds{1});
        }
    }

private:
    static constexpr std::size_t most_leads = 256;

    [[nodiscard]] Clock::duration cost() const noexcept {
        return leaves_rows_ ? std::max(longest_step_, fruitless_) : Clock::duration{};
    }

    /// Only if the text before the first comma settles the type, as it does in what Symfony and we write.
    void learn_lead(const std::string& headers, std::string_view type) {
        const std::string lead = headers.substr(0, headers.find(','));
        if (lead.size() < longest_lead && passed_over_.leads.size() < most_leads &&
            decode_headers(lead.size() < headers.size() ? lead + '}' : lead).text("type") == type) {
            passed_over_.leads.insert(lead);
        }
    }

    std::optional<std::vector<std::string>> types_;
    Duration idle_interval_;
    PassedOver passed_over_;
    bool leaves_rows_ = false;

    bool announced_ = true;
    Clock::time_point rested_at_;
    Clock::time_point row_due_at_ = never;
    Clock::time_point routine_at_ = never;

    bool in_pass_ = false;
    bool had_cause_ = false;
    Clock::time_point pass_began_;
    Seconds pass_wall_time_;
    Clock::duration longest_step_{};
    Clock::duration fruitless_{};

    Clock::time_point step_began_;
    bool step_found_ = false;
    bool step_in_order_ = false;
};

} // namespace consoomer::sql::detail
