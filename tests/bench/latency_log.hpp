#pragma once

#include "job.hpp"
#include "message.hpp"
#include "meter.hpp"

#include <chrono>
#include <cstddef>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace bench {

/// Paces a sender, and keeps the time from each send to its handler. One thread may send while another handles.
class LatencyLog {
public:
    explicit LatencyLog(const Job& job) : rate_{job.rate}, sent_(job.count), handled_(job.count) {}

    /// Waits until the message is due, and notes the time. The schedule is fixed, so a late sender catches up.
    void sending(std::size_t number) {
        if (number > 0 && rate_ > 0) {
            std::this_thread::sleep_until(sent_[0] + std::chrono::nanoseconds{number * 1'000'000'000 / rate_});
        }
        sent_[number] = Clock::now();
    }

    void handling(std::string_view body) { handled_.at(read_id(body) - first_id) = Clock::now(); }

    /// Adds the percentiles to `figures`. The first tenth of the messages only warms up.
    [[nodiscard]] Figures report(Figures figures) const {
        std::vector<Clock::duration> samples;
        for (std::size_t number = sent_.size() / 10; number < sent_.size(); ++number) {
            samples.push_back(handled_[number] - sent_[number]);
        }
        return with_latencies(std::move(figures), std::move(samples));
    }

private:
    std::size_t rate_;
    std::vector<Clock::time_point> sent_;
    std::vector<Clock::time_point> handled_;
};

} // namespace bench
