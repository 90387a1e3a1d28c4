#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace consoomer::detail {

enum class Verdict : std::uint8_t { ack, reject, requeue };

/// One frame to send. With `multiple` it acks every unsettled tag up to its own.
struct Settlement {
    std::uint64_t tag = 0;
    Verdict verdict = Verdict::ack;
    bool multiple = false;
    bool operator==(const Settlement&) const = default;
};

/// The deliveries of one channel that the broker still counts as unacked, and the fewest frames that settle what the
/// program has decided. Its size is bounded by the prefetch.
class AckLedger {
public:
    explicit AckLedger(std::size_t queues) : queues_(queues) {}

    /// Tags must rise.
    void delivered(std::uint64_t tag, std::size_t queue) {
        entries_.push_back({tag, static_cast<std::uint32_t>(queue), std::nullopt});
        ++queues_[queue].at_broker;
    }

    /// False if the tag is unknown or decided already.
    bool decide(std::uint64_t tag, Verdict verdict) {
        const auto entry = std::lower_bound(entries_.begin(), entries_.end(), tag,
                                            [](const Entry& left, std::uint64_t right) { return left.tag < right; });
        if (entry == entries_.end() || entry->tag != tag || entry->verdict) {
            return false;
        }
        entry->verdict = verdict;
        ++decided_;
        ++queues_[entry->queue].decided;
        return true;
    }

    /// Appends the frames for all that is decided, to be sent in that order, and forgets those deliveries.
    /// A cumulative ack never reaches past an undecided delivery.
    void take(std::vector<Settlement>& frames) {
        auto entry = entries_.begin();
        std::optional<Settlement> cumulative;
        for (; entry != entries_.end() && entry->verdict; ++entry) {
            if (entry->verdict == Verdict::ack) {
                cumulative = {entry->tag, Verdict::ack, cumulative.has_value()};
            } else {
                frames.push_back({entry->tag, *entry->verdict, false});
            }
            forget(*entry);
        }
        if (cumulative) {
            frames.push_back(*cumulative);
        }
        auto kept = entries_.begin();
        for (; decided_ > 0; ++entry) {
            if (entry->verdict) {
                frames.push_back({entry->tag, *entry->verdict, false});
                forget(*entry);
            } else {
                *kept++ = *entry;
            }
        }
        entries_.erase(kept, entry);
    }

    /// For a lost channel, whose deliveries the broker has taken back.
    void clear() {
        entries_.clear();
        std::fill(queues_.begin(), queues_.end(), Counts{});
        decided_ = 0;
    }

    /// Decided and not yet taken.
    [[nodiscard]] std::size_t decided(std::size_t queue) const { return queues_[queue].decided; }
    [[nodiscard]] std::size_t undecided() const noexcept { return entries_.size() - decided_; }
    /// What the broker counts against that queue's prefetch.
    [[nodiscard]] std::size_t at_broker(std::size_t queue) const { return queues_[queue].at_broker; }

private:
    struct Entry {
        std::uint64_t tag;
        std::uint32_t queue;
        std::optional<Verdict> verdict;
    };

    struct Counts {
        std::size_t at_broker = 0;
        std::size_t decided = 0;
    };

    void forget(const Entry& entry) {
        --queues_[entry.queue].at_broker;
        --queues_[entry.queue].decided;
        --decided_;
    }

    std::vector<Entry> entries_;
    std::vector<Counts> queues_;
    std::size_t decided_ = 0;
};

} // namespace consoomer::detail
