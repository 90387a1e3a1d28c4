#pragma once

#include "job.hpp"

#include <chrono>
#include <cstdint>
#include <ctime>
#include <optional>
#include <vector>

namespace bench {

using Clock = std::chrono::steady_clock;

/// Heap allocations by all threads so far, those of C libraries included. Nothing where they cannot be counted.
std::optional<std::uint64_t> allocations() noexcept;

/// Measures the whole process from its construction.
class Meter {
public:
    [[nodiscard]] Figures stop() const;

private:
    std::optional<std::uint64_t> allocations_ = allocations();
    std::clock_t cpu_ = std::clock();
    Clock::time_point start_ = Clock::now();
};

/// Adds the median and the 99th percentile of `samples`, which must not be empty, to `figures`.
Figures with_latencies(Figures figures, std::vector<Clock::duration> samples);

} // namespace bench
