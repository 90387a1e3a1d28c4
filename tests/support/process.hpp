#pragma once

#include "paths.hpp"
#include "socket.hpp"
#include "wait.hpp"

#include <chrono>
#include <csignal>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::testing {

#ifdef _WIN32
/// `Process::signal()` ends the child at once for it, presses Ctrl-C for SIGINT, and Ctrl-Break for SIGTERM.
inline constexpr int SIGKILL = 9;
#endif

struct ProcessOptions {
    /// Laid over this process's environment. `std::nullopt` removes a variable.
    std::map<std::string, std::optional<std::string>> env{};
    /// All of stdin, unless `keep_input_open`.
    std::string input{};
    /// Stdin stays open after `input`, for `write()` and `close_input()`.
    bool keep_input_open = false;
    /// If empty, this process's.
    std::string directory{};
};

struct ProcessResult {
    /// The exit status, or 128 plus the signal that ended it.
    int status = 0;
    std::string out{};
    std::string err{};
};

/// A child in a process group of its own, started without a shell and with default signal handling. Its output is
/// captured in files, so it never blocks on it. The destructor kills the group. For one thread at a time.
///
/// On Windows, a name that does not end in .exe is a program of the system that Wine runs on. It has no open stdin.
class Process {
public:
    /// Looks `arguments[0]` up in PATH. Throws if it cannot be started.
    explicit Process(const std::vector<std::string>& arguments, const ProcessOptions& options = {});
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process();

    [[nodiscard]] int pid() const { return pid_; }
    [[nodiscard]] bool running();
    /// Signals the child alone.
    void signal(int number) const;

    /// Throws if the child does not take it within `patience`.
    void write(std::string_view input);
    void close_input();

    /// What it has written so far.
    [[nodiscard]] std::string out() const;
    [[nodiscard]] std::string err() const;
    /// Waits until stdout or stderr contains `text`. False if the child ends or `timeout` passes first.
    [[nodiscard]] bool wait_for_output(std::string_view text, std::chrono::milliseconds timeout = patience);

    /// Waits for its end. Throws, quoting its output, if `timeout` passes first.
    ProcessResult wait(std::chrono::milliseconds timeout = patience);

private:
    TempDir files_;
    std::string name_;
    int pid_ = 0;
#ifdef _WIN32
    std::shared_ptr<void> handle_;
    std::shared_ptr<void> input_;
#else
    Socket input_;
#endif
    std::optional<int> status_;
};

/// The threads of this process.
std::ptrdiff_t thread_count();

/// Runs a program to its end.
[[nodiscard]] ProcessResult run(const std::vector<std::string>& arguments, const ProcessOptions& options = {},
                                std::chrono::milliseconds timeout = patience);

/// Like `run()`, but returns stdout, and throws, quoting the output, unless the status is 0.
std::string run_checked(const std::vector<std::string>& arguments, const ProcessOptions& options = {},
                        std::chrono::milliseconds timeout = patience);

} // namespace consoomer::testing
