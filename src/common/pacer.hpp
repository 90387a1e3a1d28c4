#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/retry_policy.hpp>

#include <algorithm>
#include <cstddef>
#include <stop_token>

namespace consoomer::detail {

/// Spreads the steps of one thread evenly: `count` in each `period`, or without a limit if `count` is zero.
class Pacer {
public:
    Pacer(std::size_t count, Duration period)
        : gap_{count == 0 ? Clock::duration{} : Clock::duration{period} / static_cast<Clock::rep>(count)} {}

    /// How long the next step must wait. A step that is a little late is made up for, and a pause earns no burst.
    Clock::duration reserve(Clock::time_point now) {
        constexpr std::chrono::milliseconds slack{10};
        const Clock::time_point turn = next_ < now - slack ? now : next_;
        next_ = turn + gap_;
        return std::max(turn - now, Clock::duration{});
    }

    /// Throws `Cancelled` on `stop`.
    void wait(const std::stop_token& stop) {
        if (const Clock::duration pause = reserve(Clock::now()); pause > Clock::duration{}) {
            sleep_unless_stopped(std::chrono::ceil<Duration>(pause), stop);
        }
        if (stop.stop_requested()) {
            throw Cancelled{"the call was stopped"};
        }
    }

    /// The steps that fit into `time`, from 1 to `most`.
    [[nodiscard]] std::size_t steps_in(Clock::duration time, std::size_t most) const {
        return gap_.count() <= 0 ? most : std::clamp<std::size_t>(static_cast<std::size_t>(time / gap_), 1, most);
    }

private:
    Clock::duration gap_;
    Clock::time_point next_ = Clock::time_point::min();
};

} // namespace consoomer::detail
