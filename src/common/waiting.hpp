#pragma once

#include <consoomer/duration.hpp>

#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace consoomer::detail {

inline constexpr Clock::time_point never = Clock::time_point::max();

/// For the options where zero means no limit.
inline Clock::time_point deadline_or_never(Duration limit, Clock::time_point now = Clock::now()) {
    return limit > Duration::zero() ? deadline_after(limit, now) : never;
}

/// Waits for `done()`, and says whether it holds. Unlike `condition_variable_any` it needs no second mutex, which a
/// woken thread would at once block on.
template <class Predicate>
bool wait_for(std::unique_lock<std::mutex>& lock, std::condition_variable& changed, Clock::time_point deadline,
              const std::stop_token& stop, Predicate done) {
    const auto wait = [&] {
        const auto over = [&] { return done() || stop.stop_requested(); };
        if (deadline == never) {
            changed.wait(lock, over);
        } else {
            changed.wait_until(lock, deadline, over);
        }
    };
    while (!done()) {
        if (stop.stop_requested() || (deadline != never && Clock::now() >= deadline)) {
            return false;
        }
        if (!stop.stop_possible()) {
            wait();
            continue;
        }
        // The callback takes the mutex, so it must be neither made nor destroyed under it.
        lock.unlock();
        {
            const std::stop_callback wake{stop, [mutex = lock.mutex(), &changed] {
                                              const std::lock_guard guard{*mutex};
                                              changed.notify_all();
                                          }};
            lock.lock();
            wait();
            lock.unlock();
        }
        lock.lock();
    }
    return true;
}

/// Stops when either of two tokens does.
class EitherStop {
public:
    EitherStop(const std::stop_token& first, const std::stop_token& second)
        : first_{first, Forward{&source_}}, second_{second, Forward{&source_}} {}

    [[nodiscard]] std::stop_token token() const noexcept { return source_.get_token(); }

private:
    struct Forward {
        std::stop_source* source;
        void operator()() const noexcept { source->request_stop(); }
    };

    std::stop_source source_;
    std::stop_callback<Forward> first_;
    std::stop_callback<Forward> second_;
};

} // namespace consoomer::detail
