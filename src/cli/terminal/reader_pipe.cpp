#include "reader_pipe.hpp"

#include <consoomer/duration.hpp>

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

namespace consoomer::cli {
namespace {

using namespace std::chrono_literals;

bool stdout_is_pipe() {
    struct stat file{};
    return ::fstat(STDOUT_FILENO, &file) == 0 && S_ISFIFO(file.st_mode);
}

} // namespace

ReaderPipe::ReaderPipe() : is_pipe_{stdout_is_pipe()} {}

std::size_t ReaderPipe::unread_bytes() const {
    int bytes = 0;
    return is_pipe_ && ::ioctl(STDOUT_FILENO, FIONREAD, &bytes) == 0 ? static_cast<std::size_t>(bytes) : 0;
}

bool ReaderPipe::closed() const {
    pollfd request{STDOUT_FILENO, 0, 0};
    return ::poll(&request, 1, 0) > 0 && (request.revents & (POLLERR | POLLHUP)) != 0;
}

void ReaderPipe::keep_step() {
    if (!reader_lags_ || unread_bytes() == 0) {
        wait_for_reader();
    }
}

void ReaderPipe::drain(const std::stop_token& stop) {
    Clock::time_point last_read = Clock::now();
    do {
        const std::size_t before = unread_bytes();
        wait_for_reader();
        if (unread_bytes() < before) {
            last_read = Clock::now();
        }
    } while (unread_bytes() > 0 && !closed() && !stop.stop_requested() && Clock::now() - last_read < 5s);
}

void ReaderPipe::wait_for_reader() {
    const Clock::time_point start = Clock::now();
    reader_lags_ = false;
    // No event says that a pipe has become empty. A quick reader needs microseconds, so the pauses start that short.
    while (!reader_lags_ && unread_bytes() > 0 && !closed()) {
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
