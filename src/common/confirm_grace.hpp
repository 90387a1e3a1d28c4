#pragma once

#include <consoomer/confirmation.hpp>
#include <consoomer/duration.hpp>
#include <consoomer/errors.hpp>

#include <optional>
#include <stop_token>
#include <thread>

namespace consoomer::detail {

/// Waits for the confirms of copies whose originals are then removed. After a stop, those in flight still get two
/// seconds in all, since each that is given up becomes a duplicate.
class ConfirmGrace {
public:
    void wait(const Confirmation& confirmation, const std::stop_token& stop) {
        try {
            confirmation.wait(stop);
            return;
        } catch (const Cancelled&) {
            end_ = end_.value_or(deadline_after(std::chrono::seconds{2}));
        }
        while (!confirmation.ready() && Clock::now() < *end_) {
            std::this_thread::sleep_for(std::chrono::milliseconds{1});
        }
        confirmation.wait(stop);
    }

private:
    std::optional<Clock::time_point> end_;
};

} // namespace consoomer::detail
