#pragma once

#include <consoomer/sql/row.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace consoomer::sql::detail {

/// How far a relay has read, so that it need not walk past the rows that it has deleted. An id is drawn before its row
/// commits, so each id that was passed over unseen stays in a gap until every transaction that could hold it has ended.
class ReadPosition {
public:
    struct Gap {
        RowId first = 0;
        RowId last = 0;
        /// Only transactions with lower numbers can fill it.
        std::int64_t horizon = unknown_horizon;
    };

    static constexpr std::size_t most_gaps = 256;

    /// The highest id that was read.
    [[nodiscard]] RowId last() const noexcept { return last_; }
    /// In ascending order. They may include ids that were read.
    [[nodiscard]] const std::vector<Gap>& gaps() const noexcept { return gaps_; }

    /// Whether a row with this id would be found.
    [[nodiscard]] bool covers(RowId id) const {
        return id > last_ ||
               std::ranges::any_of(gaps_, [id](const Gap& gap) { return gap.first <= id && id <= gap.last; });
    }

    /// `ids` ascend.
    void advance(std::span<const RowId> ids) {
        for (const RowId id : ids) {
            if (id <= last_) {
                continue;
            }
            if (id - 1 > last_) {
                gaps_.push_back({.first = last_ + 1, .last = id - 1});
            }
            last_ = id;
        }
        if (gaps_.size() > most_gaps) {
            merge_closest();
        }
    }

    /// `oldest_running` and `next` are transaction numbers as they are now.
    void expire(std::int64_t oldest_running, std::int64_t next) {
        std::erase_if(gaps_, [oldest_running](const Gap& gap) { return gap.horizon <= oldest_running; });
        for (Gap& gap : gaps_) {
            gap.horizon = std::min(gap.horizon, next);
        }
    }

private:
    static constexpr std::int64_t unknown_horizon = std::numeric_limits<std::int64_t>::max();

    /// Leaves at most half of `most_gaps`. A merged gap costs a reader the deleted rows between its parts.
    void merge_closest() {
        const auto distance = [](const Gap& one, const Gap& next) {
            return static_cast<std::uint64_t>(next.first) - static_cast<std::uint64_t>(one.last);
        };
        std::vector<std::uint64_t> distances;
        for (std::size_t i = 1; i < gaps_.size(); ++i) {
            distances.push_back(distance(gaps_[i - 1], gaps_[i]));
        }
        std::ranges::sort(distances);
        std::size_t to_merge = gaps_.size() - (most_gaps / 2);
        const std::uint64_t widest = distances[to_merge - 1];
        std::vector<Gap> merged;
        for (const Gap& gap : gaps_) {
            if (merged.empty() || to_merge == 0 || distance(merged.back(), gap) > widest) {
                merged.push_back(gap);
                continue;
            }
            merged.back().last = gap.last;
            merged.back().horizon = std::max(merged.back().horizon, gap.horizon);
            --to_merge;
        }
        gaps_ = std::move(merged);
    }

    RowId last_ = std::numeric_limits<RowId>::min();
    std::vector<Gap> gaps_;
};

} // namespace consoomer::sql::detail
