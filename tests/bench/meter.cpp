#include "meter.hpp"

#include <algorithm>
#include <fstream>
#include <stdexcept>
#include <string>

namespace bench {
namespace {

// getrusage() would not do: its peak includes that of the process that started this one.
double peak_kib() {
    std::ifstream status{"/proc/self/status"};
    for (std::string word; status >> word;) {
        if (double kib = 0; word == "VmHWM:" && status >> kib) {
            return kib;
        }
    }
    throw std::runtime_error{"/proc/self/status has no VmHWM; the benchmark needs Linux"};
}

} // namespace

Figures Meter::stop() const {
    const std::chrono::duration<double> elapsed = Clock::now() - start_;
    const std::clock_t cpu = std::clock() - cpu_;
    const std::optional<std::uint64_t> allocated = allocations();

    Figures figures{{"seconds", elapsed.count()},
                    {"cpu_seconds", static_cast<double>(cpu) / CLOCKS_PER_SEC},
                    {"peak_kib", peak_kib()}};
    if (allocated && allocations_) {
        figures["allocations"] = static_cast<double>(*allocated - *allocations_);
    }
    return figures;
}

Figures with_latencies(Figures figures, std::vector<Clock::duration> samples) {
    std::sort(samples.begin(), samples.end());
    const auto percentile = [&samples](std::size_t percent) {
        return std::chrono::duration<double, std::micro>{samples.at(samples.size() * percent / 100)}.count();
    };
    figures["p50_us"] = percentile(50);
    figures["p99_us"] = percentile(99);
    return figures;
}

} // namespace bench
