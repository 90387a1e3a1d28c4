#pragma once

#include "platform/cli/streams.hpp"
#include <consoomer/duration.hpp>

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>

namespace spdlog {
class logger;
}

// The standard streams: data on stdout, everything else on stderr. A wait on them throws `Cancelled` on `stop`.
namespace consoomer::cli {

namespace platform = detail::platform;

inline bool is_terminal(platform::Stream stream) {
    return platform::terminal_width(stream).has_value();
}

/// Nothing unless stdout is a terminal, so that files and pipes get uncut text.
inline std::optional<std::size_t> stdout_width() {
    return platform::terminal_width(platform::standard_output);
}

/// Writes all of `data` to stdout, unbuffered. Throws `OutputClosed` or `std::system_error`. It is not named
/// `print`, since C++23 would take `std::print` for a call with these arguments.
void print_out(std::string_view data, const std::stop_token& stop);

/// One remark on stderr, escaped, and wrapped for a terminal. Thread-safe, and it never throws for the stream.
void note(std::string_view text);
void warn(std::string_view text);

/// A logger for the library that writes warnings and errors as remarks.
std::shared_ptr<spdlog::logger> make_logger();
std::shared_ptr<spdlog::logger> silent_logger();

/// Appends what stdin has within a `tick`, which may be nothing. False at its end. Throws `std::system_error`.
bool read_stdin(std::string& buffer, const std::stop_token& stop);

/// Whether a question would be seen, and could be answered.
bool can_ask();

/// Returns if the user agrees to `action`, such as "delete 3 messages". Throws `CommandError` if not, and `UsageError`
/// if there is no terminal to ask on.
void ask_permission_to(std::string_view action, const std::stop_token& stop);

/// A stop token that is requested after a while.
class Countdown {
public:
    explicit Countdown(Duration time);

    [[nodiscard]] std::stop_token token() const { return source_.get_token(); }

private:
    std::stop_source source_;
    std::jthread timer_;
};

/// Shows how far a run is, once it has taken a second: in place on a terminal, and otherwise every five seconds.
class Progress {
public:
    /// `verb` is such as "removed".
    Progress(std::string verb, std::size_t total);
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();

    void update(std::size_t done);

private:
    std::string verb_;
    std::size_t total_;
    Clock::time_point start_ = Clock::now();
    Clock::time_point next_ = start_ + std::chrono::seconds{1};
    bool drawn_ = false;
};

} // namespace consoomer::cli
