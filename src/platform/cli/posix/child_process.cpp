#include "platform/cli/child_process.hpp"

#include "platform/cli/streams.hpp"
#include "platform/posix/linux_calls.hpp"
#include "platform/posix/pipe.hpp"
#include "platform/temporary_file.hpp"
#include <consoomer/duration.hpp>

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <crt_externs.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <sstream>
#include <system_error>
#include <utility>

namespace consoomer::detail::platform {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void throw_errno(const char* what) {
    throw std::system_error{errno, std::generic_category(), what};
}

class Descriptor {
public:
    explicit Descriptor(int number) : number_{number} {}
    Descriptor(Descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
    ~Descriptor() { close(); }

    [[nodiscard]] int get() const { return number_; }
    void close() {
        if (number_ >= 0) {
            ::close(std::exchange(number_, -1));
        }
    }

private:
    int number_;
};

/// Negative, with `errno` set, on failure.
int open_unnamed_file() {
#ifdef CONSOOMER_LINUX_CALLS
    return ::memfd_create("message", MFD_CLOEXEC);
#else
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{open_temporary_file(), std::fclose};
    return file ? ::fcntl(fileno(file.get()), F_DUPFD_CLOEXEC, 0) : -1;
#endif
}

/// A file instead of a pipe, so that a child which reads little or nothing holds nobody up.
Descriptor file_with(std::string_view content) {
    Descriptor file{open_unnamed_file()};
    if (file.get() < 0) {
        throw_errno("cannot open a temporary file for the command's body");
    }
    for (std::size_t done = 0; done < content.size();) {
        const ssize_t written = ::pwrite(file.get(), &content[done], content.size() - done, static_cast<off_t>(done));
        if (written < 0) {
            throw_errno("cannot store the body for the command");
        }
        done += static_cast<std::size_t>(written);
    }
    return file;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
#ifdef __APPLE__
    char** const environ = *_NSGetEnviron();
#endif
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string text{*entry};
        if (!changes.contains(text.substr(0, text.find('=')))) {
            entries.push_back(text);
        }
    }
    for (const auto& [name, value] : changes) {
        if (!value.empty()) {
            entries.push_back(name + '=' + value);
        }
    }
    return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
    std::vector<char*> pointers(texts.size() + 1);
    std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
    return pointers;
}

pid_t spawn(const ChildRequest& request, int input, int errors) {
    std::vector<std::string> arguments = request.arguments;
    std::vector<std::string> environment = environment_with(request.environment);
    const std::vector<char*> argv = pointers_to(arguments);
    const std::vector<char*> envp = pointers_to(environment);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    // A child that kept our socket would keep our unacked messages from other workers after we die.
#ifdef __APPLE__
    constexpr short close_others = POSIX_SPAWN_CLOEXEC_DEFAULT;
    posix_spawn_file_actions_addinherit_np(&actions, STDOUT_FILENO);
#else
    constexpr short close_others = 0;
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
#endif

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | close_others);

    pid_t child = 0;
    const int error = ::posix_spawn(&child, request.path.c_str(), &actions, &attributes, argv.data(), envp.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
        throw std::system_error{error, std::generic_category(), "cannot start " + request.path};
    }
    return child;
}

/// Passes a child's stderr on, and remembers its end.
class ErrorStream {
public:
    explicit ErrorStream(Descriptor pipe) : pipe_{std::move(pipe)} {}

    /// Whether anything happened within `wait`.
    bool pass_on(std::chrono::milliseconds wait) {
        constexpr std::size_t kept = 1000;
        const auto count = read_some(pipe_.get(), tail_, wait, "cannot read the command's stderr");
        if (!count) {
            pipe_.close();
            return true;
        }
        write_to_stderr(std::string_view{tail_}.substr(tail_.size() - *count));
        tail_.erase(0, tail_.size() - std::min(tail_.size(), kept));
        return *count > 0;
    }

    [[nodiscard]] std::string last_line() const {
        const std::string text = tail_.substr(0, tail_.find_last_not_of(" \t\r\n") + 1);
        return text.substr(text.rfind('\n') + 1);
    }

private:
    Descriptor pipe_;
    std::string tail_;
};

/// The child stays a zombie, so that its id and its group's cannot pass to a stranger before we signal them.
bool has_ended(pid_t child) {
    siginfo_t info{};
    return ::waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

/// False if `deadline` or `stop` comes first.
bool wait_for_end(pid_t child, ErrorStream& errors, Clock::time_point deadline, const std::stop_token& stop) {
    // The end of its stderr announces most exits a moment early, so the pauses start short after each event.
    for (std::chrono::milliseconds wait = 1ms; !has_ended(child);) {
        if (stop.stop_requested() || Clock::now() >= deadline) {
            return false;
        }
        wait = errors.pass_on(wait) ? 1ms : std::min(wait * 2, tick);
    }
    return true;
}

bool is_runnable(const std::string& path) {
    std::error_code ignored;
    return ::access(path.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(path, ignored);
}

} // namespace

std::optional<std::string> find_program(const std::string& name) {
    if (name.find('/') != std::string::npos) {
        return is_runnable(name) ? std::optional{name} : std::nullopt;
    }
    const char* search = std::getenv("PATH");
    std::istringstream folders{search != nullptr ? search : "/usr/bin:/bin"};
    for (std::string folder; std::getline(folders, folder, ':');) {
        if (std::string path = (folder.empty() ? "." : folder) + '/' + name; is_runnable(path)) {
            return path;
        }
    }
    return std::nullopt;
}

// A shell passes on its child's death by a signal as 128 plus the signal.
bool ChildResult::was_told_to_stop() const {
    constexpr int shell_offset = 128;
    const int signal = end == End::signalled ? code : code - shell_offset;
    return signal == SIGTERM || signal == SIGINT;
}

ChildResult run_child(const ChildRequest& request, const std::stop_token& stop) {
    std::array<int, 2> ends{};
    if (!open_pipe(ends, 0)) {
        throw_errno("cannot make a pipe for the command");
    }
    ErrorStream errors{Descriptor{ends[0]}};
    Descriptor child_end{ends[1]};
    const pid_t child = spawn(request, file_with(request.input).get(), child_end.get());
    child_end.close();

    const Clock::time_point deadline = request.timeout ? Clock::now() + *request.timeout : Clock::time_point::max();
    const bool in_time = wait_for_end(child, errors, deadline, stop);
    if (!in_time) {
        ::kill(-child, SIGTERM);
        wait_for_end(child, errors, Clock::now() + 500ms, {});
        ::kill(-child, SIGKILL);
    }
    int status = 0;
    while (::waitpid(child, &status, 0) < 0) {
        if (errno != EINTR) {
            throw_errno("cannot learn how the command ended");
        }
    }
    errors.pass_on(0ms); // One read takes all that a pipe holds.

    using End = ChildResult::End;
    if (!in_time) {
        return {stop.stop_requested() ? End::stopped : End::timed_out, 0, errors.last_line()};
    }
    return WIFEXITED(status) ? ChildResult{End::exited, WEXITSTATUS(status), errors.last_line()}
                             : ChildResult{End::signalled, WTERMSIG(status), errors.last_line()};
}

} // namespace consoomer::detail::platform
