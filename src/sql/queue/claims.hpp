#pragma once

#include <consoomer/sql/row.hpp>

#include "codec.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

namespace consoomer::sql::detail {

/// Names one claim. A row that is claimed again gets another.
using ClaimId = std::uint64_t;

enum class Settlement { held, remove, release, release_after_pause };

/// The table knows a claim only by its `delivered_at`. A row is still ours while that is `confirmed` or `attempted`,
/// which differ while the outcome of a renewal is unknown.
struct Claim {
    ClaimId claim_id = 0;
    RowId id = 0;
    Seconds confirmed{};
    Seconds attempted{};
    Settlement settlement = Settlement::held;
};

/// The rows that we have claimed, and what remains to be written for each. No I/O and no locking.
class Claims {
public:
    ClaimId add(RowId id, Seconds delivered_at) {
        if (const std::size_t all = held_.size() + unwritten_.size(); unwritten_.capacity() <= all) {
            unwritten_.reserve((2 * all) + 1); // so that settling never allocates
        }
        const ClaimId claim_id = ++last_claim_id_;
        held_[claim_id] = {.claim_id = claim_id, .id = id, .confirmed = delivered_at, .attempted = delivered_at};
        return claim_id;
    }

    /// False if it is settled already, or lost.
    bool settle(ClaimId claim_id, Settlement settlement) {
        auto entry = held_.extract(claim_id);
        if (entry) {
            entry.mapped().settlement = settlement;
            unwritten_.push_back(entry.mapped());
        }
        return !entry.empty();
    }

    void release_all() {
        while (!held_.empty()) {
            settle(held_.begin()->first, Settlement::release);
        }
    }

    [[nodiscard]] std::size_t held() const noexcept { return held_.size(); }
    [[nodiscard]] bool holds(ClaimId claim_id) const { return held_.contains(claim_id); }

    /// Whether it is held, and too young for another worker to have taken the row.
    [[nodiscard]] bool is_safe(ClaimId claim_id, Seconds now, std::chrono::seconds redeliver_timeout) const {
        const auto found = held_.find(claim_id);
        return found != held_.end() && found->second.confirmed >= now - redeliver_timeout;
    }

    /// The settlements that are not committed yet, oldest first.
    [[nodiscard]] const std::vector<Claim>& unwritten() const noexcept { return unwritten_; }
    void mark_written(std::size_t count) {
        unwritten_.erase(unwritten_.begin(), unwritten_.begin() + static_cast<std::ptrdiff_t>(count));
        written_ += count;
    }
    /// How many settlements have ever been committed.
    [[nodiscard]] std::uint64_t written() const noexcept { return written_; }

    /// The claims older than `now`, each to be set to its `attempted`. A renewal with an unknown outcome is repeated
    /// as it was, so that there are never more than two candidates.
    std::vector<Claim> begin_renewal(Seconds now) {
        std::vector<Claim> due;
        for (auto& [claim_id, claim] : held_) {
            if (claim.confirmed < now) {
                claim.attempted = claim.attempted == claim.confirmed ? now : claim.attempted;
                due.push_back(claim);
            }
        }
        return due;
    }

    void end_renewal(ClaimId claim_id, bool still_ours) {
        const auto found = held_.find(claim_id);
        if (found != held_.end() && still_ours) {
            found->second.confirmed = found->second.attempted;
        } else {
            held_.erase(claim_id);
        }
    }

private:
    std::map<ClaimId, Claim> held_;
    std::vector<Claim> unwritten_;
    ClaimId last_claim_id_ = 0;
    std::uint64_t written_ = 0;
};

} // namespace consoomer::sql::detail
