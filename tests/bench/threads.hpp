#pragma once

#include <cstddef>
#include <future>
#include <vector>

namespace bench {

/// Runs `work(0)` on this thread and `work(1)` to `work(threads - 1)` on others.
template <class Work>
void in_parallel(std::size_t threads, const Work& work) {
    std::vector<std::future<void>> others;
    for (std::size_t index = 1; index < threads; ++index) {
        others.push_back(std::async(std::launch::async, work, index));
    }
    work(0);
    for (std::future<void>& other : others) {
        other.get();
    }
}

} // namespace bench
