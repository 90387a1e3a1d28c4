#include <consoomer/retry_policy.hpp>

#include <condition_variable>
#include <mutex>
#include <random>

namespace consoomer::detail {

double random_fraction() {
    // Not from a seeded generator: forked workers would share its state and retry in step.
    std::random_device entropy;
    return static_cast<double>(entropy()) / (static_cast<double>(std::random_device::max()) + 1);
}

bool sleep_unless_stopped(Duration pause, const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any never_notified;
    std::unique_lock lock{mutex};
    never_notified.wait_until(lock, stop, deadline_after(pause), [] { return false; });
    return !stop.stop_requested();
}

} // namespace consoomer::detail
