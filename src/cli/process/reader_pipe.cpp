#include "reader_pipe.hpp"

#include "platform/cli/streams.hpp"
#include <consoomer/duration.hpp>

#include <thread>

namespace consoomer::cli {

using namespace std::chrono_literals;
using detail::platform::stdout_is_closed;
using detail::platform::unread_stdout_bytes;

void ReaderPipe::keep_step() {
    if (!reader_lags_ || unread_stdout_bytes() == 0) {
        wait_for_reader();
    }
}

void ReaderPipe::drain(const std::stop_token& stop) {
    Clock::time_point last_read = Clock::now();
    do {
        const std::size_t before = unread_stdout_bytes();
        wait_for_reader();
        if (unread_stdout_bytes() < before) {
            last_read = Clock::now();
        }
    } while (unread_stdout_bytes() > 0 && !stdout_is_closed() && !stop.stop_requested() &&
             Clock::now() - last_read < 5s);
}

void ReaderPipe::wait_for_reader() {
    const Clock::time_point start = Clock::now();
    reader_lags_ = false;
    // No event says that a pipe has become empty. A quick reader needs microseconds, so the pauses start that short.
    while (!reader_lags_ && unread_stdout_bytes() > 0 && !stdout_is_closed()) {
        const auto waited = Clock::now() - start;
        if (waited < 50us) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(waited / 8);
        }
        reader_lags_ = waited > 1s;
    }
}

} // namespace consoomer::cli
