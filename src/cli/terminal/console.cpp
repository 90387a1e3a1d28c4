#include "console.hpp"

#include "errors.hpp"
#include "text.hpp"

#include <consoomer/errors.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <clocale>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <system_error>

namespace consoomer::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view clear_line = "\r\x1b[K";
constexpr std::size_t usual_width = 80;

std::string last_error() {
    return std::generic_category().message(errno);
}

std::optional<std::size_t> width_of(int descriptor) {
    if (::isatty(descriptor) == 0) {
        return std::nullopt;
    }
    winsize size{};
    return ::ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : usual_width;
}

bool ready_within_tick(int descriptor, short event) {
    pollfd request{descriptor, event, 0};
    return ::poll(&request, 1, static_cast<int>(tick.count())) > 0;
}

void throw_if_stopped(const std::stop_token& stop) {
    if (stop.stop_requested()) {
        throw Cancelled{"interrupted"};
    }
}

} // namespace

void prepare_streams() {
    for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(descriptor, F_GETFD) < 0) {
            // Opened the wrong way round, so that using it still fails.
            ::open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
        }
    }
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    static_cast<void>(std::setlocale(LC_CTYPE, "C.UTF-8"));
}

bool stdin_is_terminal() {
    return ::isatty(STDIN_FILENO) != 0;
}

bool stdout_is_terminal() {
    return ::isatty(STDOUT_FILENO) != 0;
}

std::optional<std::size_t> stdout_width() {
    return width_of(STDOUT_FILENO);
}

void print(std::string_view data, const std::stop_token& stop) {
    // A pipe that polls as writable takes PIPE_BUF bytes without blocking, and no more.
    struct stat file{};
    const std::size_t chunk = ::fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode) ? data.size() : PIPE_BUF;
    while (!data.empty()) {
        if (!ready_within_tick(STDOUT_FILENO, POLLOUT)) {
            throw_if_stopped(stop);
            continue;
        }
        const ssize_t written = ::write(STDOUT_FILENO, data.data(), std::min(data.size(), chunk));
        if (written >= 0) {
            data.remove_prefix(static_cast<std::size_t>(written));
        } else if (errno == EPIPE) {
            throw OutputClosed{};
        } else if (errno != EINTR && errno != EAGAIN) {
            throw CommandError{"cannot write to stdout: " + last_error()};
        }
    }
}

void pass_to_stderr(std::string_view data) {
    while (!data.empty()) {
        const ssize_t written = ::write(STDERR_FILENO, data.data(), data.size());
        if (written < 0 && errno != EINTR) {
            return;
        }
        data.remove_prefix(written < 0 ? 0 : static_cast<std::size_t>(written));
    }
}

void note(std::string_view text) {
    constexpr std::string_view lead = "consoomer: ";
    const auto width = width_of(STDERR_FILENO);
    pass_to_stderr(width ? std::string{clear_line} + hanging(lead, escaped(text), *width - 1)
                         : fmt::format("{}{}\n", lead, escaped(text)));
}

void warn(std::string_view text) {
    note(fmt::format("warning: {}", text));
}

bool read_stdin(std::string& buffer, const std::stop_token& stop) {
    throw_if_stopped(stop);
    if (!ready_within_tick(STDIN_FILENO, POLLIN)) {
        return true;
    }
    std::array<char, 65536> bytes; // NOLINT(cppcoreguidelines-pro-type-member-init)
    const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) {
        throw CommandError{"cannot read stdin: " + last_error()};
    }
    buffer.append(bytes.data(), count < 0 ? 0 : static_cast<std::size_t>(count));
    return count != 0;
}

bool can_ask() {
    return stdin_is_terminal() && ::isatty(STDERR_FILENO) != 0;
}

void ask_permission_to(std::string_view action, const std::stop_token& stop) {
    if (!can_ask()) {
        throw UsageError{fmt::format("this would {}, and there is no terminal to ask on; add --yes to do it", action)};
    }
    ::tcflush(STDIN_FILENO, TCIFLUSH); // What was typed before the count was shown is no answer to it.
    const std::size_t width = width_of(STDERR_FILENO).value_or(usual_width);
    pass_to_stderr(hanging("", escaped(fmt::format("This will {}.", action)), width - 1) + "Go ahead? [y/N] ");
    std::string answer;
    while (answer.find('\n') == std::string::npos && read_stdin(answer, stop)) {
    }
    answer.erase(answer.find_last_not_of(" \r\n") + 1);
    if (answer != "y" && answer != "Y" && answer != "yes" && answer != "Yes" && answer != "YES") {
        throw CommandError{"nothing was changed"};
    }
}

bool pause_for(Duration time, const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock{mutex};
    std::condition_variable_any{}.wait_for(lock, stop, time, [] { return false; });
    return !stop.stop_requested();
}

Countdown::Countdown(Duration time) : Countdown{time, {}} {}

Countdown::Countdown(Duration time, const std::stop_token& stop)
    : timer_{[time, stop, source = source_](const std::stop_token& dismissed) mutable {
          try {
              const std::stop_callback relay{stop, [&source] { source.request_stop(); }};
              if (pause_for(time, dismissed)) {
                  source.request_stop();
              }
          } catch (...) { // Out of memory. A wait that ends early is better than one without an end.
              source.request_stop();
          }
      }} {}

Progress::Progress(std::string verb, std::size_t total) : verb_{std::move(verb)}, total_{total} {}

Progress::~Progress() {
    if (drawn_) {
        pass_to_stderr(clear_line);
    }
}

void Progress::update(std::size_t done) {
    const Clock::time_point now = Clock::now();
    if (now < next_) {
        return;
    }
    const double rate = static_cast<double>(done) / std::chrono::duration<double>{now - start_}.count();
    const std::string line = fmt::format("{} {} of {}, {:.0f} a second", verb_, done, total_, rate);
    drawn_ = ::isatty(STDERR_FILENO) != 0;
    next_ = now + (drawn_ ? 200ms : 5s);
    if (drawn_) {
        pass_to_stderr(std::string{clear_line} + line);
    } else {
        note(line);
    }
}

} // namespace consoomer::cli
