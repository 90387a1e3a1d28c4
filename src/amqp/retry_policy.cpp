#include <consoomer/retry_policy.hpp>

#include <condition_variable>
#include <mutex>
#include <random>

namespace consoomer::detail {

double random_fraction() {
    // Forked workers would share a lasting generator's state, and retry in step. And std::random_device can need a file
    // descriptor, whose lack may be the very failure that we pause after.
    std::mt19937_64 scrambled_time{static_cast<std::uint64_t>(Clock::now().time_since_epoch().count())};
    return static_cast<double>(scrambled_time() >> 11U) * 0x1p-53;
}

bool sleep_unless_stopped(Duration pause, const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any never_notified;
    std::unique_lock lock{mutex};
    never_notified.wait_until(lock, stop, deadline_after(pause), [] { return false; });
    return !stop.stop_requested();
}

} // namespace consoomer::detail
