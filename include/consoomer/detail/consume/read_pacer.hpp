#pragma once

#include <consoomer/duration.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <vector>

namespace consoomer::detail {

/// Says when a consumer that has run out of messages should pause before it reads again. A busy broker writes a few
/// messages at a time, and waking up for each write costs more than the messages do. Not thread-safe.
///
/// Pausing takes three signs at once: messages come fast, they queue up inside the broker, and the prefetch leaves the
/// broker room to go on meanwhile. So a single message or a short burst never waits.
class ReadPacer {
public:
    /// Counted from the last read, so the time that its messages took is part of it.
    static constexpr Duration pause = std::chrono::microseconds{200};

    explicit ReadPacer(std::size_t queues) : heard_(queues) {}

    /// For each delivery of a read, with the prefetch of its queue.
    void delivered(std::size_t queue, std::size_t prefetch) {
        ++count_;
        if (heard_[queue] != run_) {
            heard_[queue] = run_;
            window_ += prefetch;
        }
    }

    void end_read(Clock::time_point now) {
        const auto count = static_cast<Duration::rep>((std::min)(count_, large_read));
        fast_until_ = (std::min)((std::max)(fast_until_, now) + (count * slowest_gap), now + longest_lead);
        const bool pauses = ++reads_ >= unpaused_reads && count_ >= least_read && fast_until_ > now + least_lead &&
                            window_ >= least_window && count_ < (std::min)(window_ / 2, large_read);
        pause_ends_ = pauses && now >= suspended_until_ ? std::optional{now + pause} : std::nullopt;
        // Pauses make reads large by themselves, so a run of them has to end before the signs can be trusted again.
        if (count_ < least_read || reads_ == longest_run) {
            ++run_;
            reads_ = 0;
            window_ = 0;
        }
        count_ = 0;
    }

    /// When the pause ends, if one is due. It is given once for each read.
    [[nodiscard]] std::optional<Clock::time_point> take_pause() noexcept {
        const std::optional<Clock::time_point> ends = pause_ends_;
        pause_ends_.reset();
        return ends;
    }

    /// Where the system cannot sleep so briefly, pausing would leave the broker idle, and is suspended.
    void woke(Clock::time_point wanted, Clock::time_point now) noexcept {
        overslept_ = now > wanted + longest_oversleep ? overslept_ + 1 : 0;
        if (overslept_ == most_oversleeps) {
            overslept_ = 0;
            suspended_until_ = now + suspension;
        }
    }

private:
    /// Fast is more than one message in this time. The lead is how far the deliveries are ahead of that rate.
    static constexpr Duration slowest_gap = std::chrono::microseconds{50};
    static constexpr Duration least_lead = 16 * slowest_gap;
    static constexpr Duration longest_lead = 64 * slowest_gap;
    /// A broker with nothing waiting writes each message by itself.
    static constexpr std::size_t least_read = 3;
    static constexpr std::size_t large_read = 64;
    static constexpr std::size_t least_window = 64;
    static constexpr std::size_t unpaused_reads = 3;
    static constexpr std::size_t longest_run = 32;
    static constexpr Duration longest_oversleep = std::chrono::microseconds{500};
    static constexpr std::size_t most_oversleeps = 5;
    static constexpr Duration suspension = std::chrono::seconds{5};

    /// Of the present read.
    std::size_t count_ = 0;
    /// A run is a series of reads that each bring several messages.
    std::size_t run_ = 1;
    std::size_t reads_ = 0;
    /// The prefetch of the queues that have delivered in this run.
    std::size_t window_ = 0;
    /// The last run in which each queue delivered.
    std::vector<std::size_t> heard_;
    Clock::time_point fast_until_;
    std::optional<Clock::time_point> pause_ends_;
    std::size_t overslept_ = 0;
    Clock::time_point suspended_until_;
};

} // namespace consoomer::detail
