#pragma once

#include "common/thread.hpp"
#include "platform/large_stack.hpp"

#include <functional>
#include <stop_token>
#include <thread>
#include <utility>

namespace consoomer::detail::messaging {

/// Like `std::jthread`, but started by `start_thread`, and with a stack on which it can rewrite a message.
class StoppableThread {
public:
    StoppableThread(const char* name, Log log, std::function<void(const std::stop_token&)> run)
        : thread_{start_thread(name, std::move(log), [run = std::move(run), stop = stop_.get_token()] {
              platform::run_on_large_stack([&] { run(stop); });
          })} {}
    StoppableThread(const StoppableThread&) = delete;
    StoppableThread& operator=(const StoppableThread&) = delete;
    ~StoppableThread() {
        stop_.request_stop();
        thread_.join();
    }

private:
    std::stop_source stop_;
    std::thread thread_;
};

} // namespace consoomer::detail::messaging
