#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail::platform {

/// The path that a shell would run for `name`. Nothing if there is no such executable file.
std::optional<std::string> find_program(const std::string& name);

struct ChildRequest {
    std::string path{};
    std::vector<std::string> arguments{};
    /// Laid over our environment. An empty value removes the variable.
    std::map<std::string, std::string> environment{};
    std::string_view input{};
    std::optional<std::chrono::milliseconds> timeout{};
};

struct ChildResult {
    enum class End { exited, signalled, timed_out, stopped };

    End end = End::exited;
    /// The exit status or the signal.
    int code = 0;
    /// The last line that it wrote to stderr.
    std::string last_error_line{};

    /// Whether SIGTERM or SIGINT ended it.
    [[nodiscard]] bool was_told_to_stop() const;
};

/// Runs a program with no shell, in a process group of its own so that Ctrl-C does not reach it. It shares our stdout,
/// and its stderr passes through us. On `stop` or the timeout the group gets SIGTERM, and half a second later SIGKILL.
/// Throws `std::system_error` if it cannot be started. Thread-safe.
ChildResult run_child(const ChildRequest& request, const std::stop_token& stop);

} // namespace consoomer::detail::platform
