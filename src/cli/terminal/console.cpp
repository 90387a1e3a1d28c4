#include "console.hpp"

#include "errors.hpp"
#include "text.hpp"

#include <consoomer/errors.hpp>
#include <consoomer/retry_policy.hpp>

#include <fmt/format.h>

namespace consoomer::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view clear_line = "\r\x1b[K";

void throw_if_stopped(const std::stop_token& stop) {
    if (stop.stop_requested()) {
        throw Cancelled{"interrupted"};
    }
}

} // namespace

void print_out(std::string_view data, const std::stop_token& stop) {
    while (!data.empty()) {
        const auto written = platform::write_some_to_stdout(data);
        if (!written) {
            throw OutputClosed{};
        }
        if (*written == 0) {
            throw_if_stopped(stop);
        }
        data.remove_prefix(*written);
    }
}

void note(std::string_view text) {
    constexpr std::string_view lead = "consoomer: ";
    const auto width = platform::terminal_width(platform::standard_error);
    platform::write_to_stderr(width ? std::string{clear_line} + hanging(lead, escaped(text), *width - 1)
                                    : fmt::format("{}{}\n", lead, escaped(text)));
}

void warn(std::string_view text) {
    note(fmt::format("warning: {}", text));
}

bool read_stdin(std::string& buffer, const std::stop_token& stop) {
    throw_if_stopped(stop);
    return platform::read_some(platform::standard_input, buffer, platform::tick, "cannot read stdin").has_value();
}

bool can_ask() {
    return is_terminal(platform::standard_input) && is_terminal(platform::standard_error);
}

void ask_permission_to(std::string_view action, const std::stop_token& stop) {
    if (!can_ask()) {
        throw UsageError{fmt::format("this would {}, and there is no terminal to ask on; add --yes to do it", action)};
    }
    platform::discard_typed_input(); // What was typed before the count was shown is no answer to it.
    const std::size_t width = platform::terminal_width(platform::standard_error).value_or(0);
    platform::write_to_stderr(hanging("", escaped(fmt::format("This will {}.", action)), width - 1) +
                              "Go ahead? [y/N] ");
    std::string answer;
    while (answer.find('\n') == std::string::npos && read_stdin(answer, stop)) {
    }
    answer.erase(answer.find_last_not_of(" \r\n") + 1);
    if (answer != "y" && answer != "Y" && answer != "yes" && answer != "Yes" && answer != "YES") {
        throw CommandError{"nothing was changed"};
    }
}

Countdown::Countdown(Duration time)
    : timer_{[time, source = source_](const std::stop_token& dismissed) mutable {
          try {
              detail::sleep_unless_stopped(time, dismissed);
          } catch (...) { // Out of memory. A wait that ends early is better than one without an end.
          }
          source.request_stop();
      }} {}

Progress::Progress(std::string verb, std::size_t total) : verb_{std::move(verb)}, total_{total} {}

Progress::~Progress() {
    if (drawn_) {
        platform::write_to_stderr(clear_line);
    }
}

void Progress::update(std::size_t done) {
    const Clock::time_point now = Clock::now();
    if (now < next_) {
        return;
    }
    const double rate = static_cast<double>(done) / std::chrono::duration<double>{now - start_}.count();
    const std::string line = fmt::format("{} {} of {}, {:.0f} a second", verb_, done, total_, rate);
    drawn_ = is_terminal(platform::standard_error);
    next_ = now + (drawn_ ? 200ms : 5s);
    if (drawn_) {
        platform::write_to_stderr(std::string{clear_line} + line);
    } else {
        note(line);
    }
}

} // namespace consoomer::cli
