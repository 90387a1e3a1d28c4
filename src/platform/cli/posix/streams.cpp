#include "platform/cli/streams.hpp"

#include "platform/posix/linux_calls.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <clocale>
#include <csignal>
#include <cwchar>
#include <system_error>

namespace consoomer::detail::platform {
namespace {

int events_within(int descriptor, short wanted, std::chrono::milliseconds wait) {
    pollfd request{descriptor, wanted, 0};
    return ::poll(&request, 1, static_cast<int>(wait.count())) > 0 ? request.revents : 0;
}

bool readable_within(int descriptor, std::chrono::milliseconds wait) {
#ifndef CONSOOMER_LINUX_CALLS
    // macOS cannot poll /dev/tty, and select takes only low descriptors.
    if (descriptor == STDIN_FILENO) {
        fd_set wanted;
        FD_ZERO(&wanted);
        FD_SET(STDIN_FILENO, &wanted);
        timeval limit{.tv_sec = static_cast<time_t>(wait.count() / 1000),
                      .tv_usec = static_cast<suseconds_t>(wait.count() % 1000 * 1000)};
        const int ready = ::select(STDIN_FILENO + 1, &wanted, nullptr, nullptr, &limit);
        return ready > 0 || (ready < 0 && errno != EINTR);
    }
#endif
    return events_within(descriptor, POLLIN, wait) != 0;
}

std::size_t bytes_in_stdout_pipe() {
#ifdef __APPLE__
    // FIONREAD would count those on their way to us.
    struct stat pipe{};
    return ::fstat(STDOUT_FILENO, &pipe) == 0 ? static_cast<std::size_t>(pipe.st_size) : 0;
#else
    int bytes = 0;
    return ::ioctl(STDOUT_FILENO, FIONREAD, &bytes) == 0 ? static_cast<std::size_t>(bytes) : 0;
#endif
}

/// What stdout's pipe held when we last looked, and all that we wrote since.
std::atomic<std::size_t> possibly_unread{0};

bool stdout_is(mode_t type) {
    struct stat file{};
    return ::fstat(STDOUT_FILENO, &file) == 0 && (file.st_mode & S_IFMT) == type;
}

std::size_t transferred(ssize_t count, const char* failure) {
    if (count < 0 && errno != EINTR && errno != EAGAIN) {
        throw std::system_error{errno, std::generic_category(), failure};
    }
    return count < 0 ? 0 : static_cast<std::size_t>(count);
}

} // namespace

void prepare_process() {
    for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(descriptor, F_GETFD) < 0) {
            // Opened the wrong way round, so that using it still fails.
            ::open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
        }
    }
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    static_cast<void>(std::signal(SIGCHLD, SIG_DFL)); // our parent may have ignored it
#ifdef __APPLE__
    static_cast<void>(std::setlocale(LC_CTYPE, "en_US.UTF-8"));
#else
    static_cast<void>(std::setlocale(LC_CTYPE, "C.UTF-8"));
#endif
}

std::optional<std::size_t> terminal_width(Stream stream) {
    constexpr std::size_t usual_width = 80;
    if (::isatty(stream) == 0) {
        return std::nullopt;
    }
    winsize size{};
    return ::ioctl(stream, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : usual_width;
}

int cells_of(char32_t character) {
    return ::wcwidth(static_cast<wchar_t>(character));
}

void discard_typed_input() {
    ::tcflush(STDIN_FILENO, TCIFLUSH);
}

std::optional<std::size_t> read_some(int descriptor, std::string& buffer, std::chrono::milliseconds wait,
                                     const char* failure) {
    if (!readable_within(descriptor, wait)) {
        return 0;
    }
    std::array<char, 65536> bytes; // NOLINT(cppcoreguidelines-pro-type-member-init)
    const ssize_t result = ::read(descriptor, bytes.data(), bytes.size());
    const std::size_t count = transferred(result, failure);
    buffer.append(bytes.data(), count);
    return result == 0 ? std::nullopt : std::optional{count};
}

std::optional<std::size_t> write_some_to_stdout(std::string_view data) {
    if (events_within(STDOUT_FILENO, POLLOUT, tick) == 0) {
        return 0;
    }
    // A pipe that polls as writable takes PIPE_BUF bytes without blocking, and no more.
    static const bool is_file = stdout_is(S_IFREG);
    const std::string_view chunk = is_file ? data : data.substr(0, PIPE_BUF);
    const ssize_t result = ::write(STDOUT_FILENO, chunk.data(), chunk.size());
    possibly_unread += result < 0 ? 0 : static_cast<std::size_t>(result);
    return result < 0 && errno == EPIPE ? std::nullopt : std::optional{transferred(result, "cannot write to stdout")};
}

void write_to_stderr(std::string_view data) {
    static std::atomic<bool> stalled{false};
    while (!data.empty()) {
        errno = 0;
        if (events_within(STDERR_FILENO, POLLOUT, std::chrono::seconds{stalled ? 0 : 1}) == 0) {
            if (errno == EINTR) {
                continue;
            }
            stalled = true;
            return;
        }
        stalled = false;
        const ssize_t written = ::write(STDERR_FILENO, data.data(), std::min<std::size_t>(data.size(), PIPE_BUF));
        if (written < 0 && errno != EINTR) {
            return;
        }
        data.remove_prefix(written < 0 ? 0 : static_cast<std::size_t>(written));
    }
}

std::size_t unread_stdout_bytes() {
    static const bool is_pipe = stdout_is(S_IFIFO);
    if (!is_pipe) {
        return 0;
    }
    const std::size_t bytes = bytes_in_stdout_pipe();
#ifndef CONSOOMER_LINUX_CALLS
    // macOS empties a pipe whose reader has gone, which must not pass for reading.
    if (stdout_is_closed()) {
        return possibly_unread;
    }
#endif
    possibly_unread = bytes;
    return bytes;
}

bool stdout_is_closed() {
    // With no event asked for, macOS would not report these either.
    return (events_within(STDOUT_FILENO, POLLOUT, {}) & (POLLERR | POLLHUP)) != 0;
}

} // namespace consoomer::detail::platform
