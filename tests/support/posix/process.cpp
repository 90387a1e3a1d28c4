#include "support/process.hpp"

#include "socket_calls.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <system_error>
#include <utility>

extern "C" char** environ; // NOLINT(readability-redundant-declaration): macOS does not declare it

namespace consoomer::testing {
namespace {

std::vector<std::string> environment_with(const std::map<std::string, std::optional<std::string>>& changes) {
    std::vector<std::string> entries;
    for (char** variable = environ; *variable != nullptr; ++variable) {
        std::string entry{*variable};
        if (!changes.contains(entry.substr(0, entry.find('=')))) {
            entries.push_back(std::move(entry));
        }
    }
    for (const auto& [name, value] : changes) {
        if (value) {
            entries.push_back(name + "=" + *value);
        }
    }
    return entries;
}

std::vector<char*> null_terminated(const std::vector<std::string>& strings) {
    std::vector<char*> pointers;
    pointers.reserve(strings.size() + 1);
    for (const std::string& text : strings) {
        pointers.push_back(const_cast<char*>(text.c_str()));
    }
    pointers.push_back(nullptr);
    return pointers;
}

class SpawnSettings {
public:
    SpawnSettings() {
        posix_spawn_file_actions_init(&actions);
        posix_spawnattr_init(&attributes);
        sigset_t signals;
        sigemptyset(&signals);
        posix_spawnattr_setsigmask(&attributes, &signals);
        sigfillset(&signals);
        posix_spawnattr_setsigdefault(&attributes, &signals);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    }
    SpawnSettings(const SpawnSettings&) = delete;
    SpawnSettings& operator=(const SpawnSettings&) = delete;
    ~SpawnSettings() {
        posix_spawnattr_destroy(&attributes);
        posix_spawn_file_actions_destroy(&actions);
    }

    void open(int descriptor, const std::string& path, int flags) {
        posix_spawn_file_actions_addopen(&actions, descriptor, path.c_str(), flags, 0);
    }

    posix_spawn_file_actions_t actions{};
    posix_spawnattr_t attributes{};
};

} // namespace

Process::Process(const std::vector<std::string>& arguments, const ProcessOptions& options) {
    for (const std::string& argument : arguments) {
        name_.append(name_.empty() ? "" : " ").append(argument);
    }
    SpawnSettings settings;
    Socket child_input;
    if (options.keep_input_open) {
        // Unlike a pipe, a socket can be written without the risk of SIGPIPE.
        std::array<int, 2> ends{};
        if (::socketpair(AF_UNIX, SOCK_STREAM | uninherited_socket, 0, ends.data()) != 0) {
            throw std::system_error{errno, std::generic_category(), "socketpair"};
        }
        input_ = own_socket(ends[0]);
        child_input = own_socket(ends[1]);
        posix_spawn_file_actions_adddup2(&settings.actions, child_input.descriptor(), STDIN_FILENO);
    } else {
        settings.open(STDIN_FILENO, files_.write("in", options.input), O_RDONLY);
    }
    settings.open(STDOUT_FILENO, files_.write("out", ""), O_WRONLY | O_APPEND);
    settings.open(STDERR_FILENO, files_.write("err", ""), O_WRONLY | O_APPEND);
    if (!options.directory.empty()) {
        posix_spawn_file_actions_addchdir_np(&settings.actions, options.directory.c_str());
    }

    const std::vector<std::string> environment = environment_with(options.env);
    if (const int error = posix_spawnp(&pid_, arguments.at(0).c_str(), &settings.actions, &settings.attributes,
                                       null_terminated(arguments).data(), null_terminated(environment).data())) {
        throw std::system_error{error, std::generic_category(), "cannot start " + name_};
    }
    if (options.keep_input_open) {
        write(options.input);
    }
}

Process::~Process() {
    ::kill(-pid_, SIGKILL);
    while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
}

bool Process::running() {
    // The child is left a zombie until the destructor, so that its id cannot pass to a stranger before the kill.
    siginfo_t info{};
    if (!status_ && ::waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
        info.si_pid != 0) {
        status_ = info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
    }
    return !status_;
}

void Process::signal(int number) const {
    ::kill(pid_, number);
}

void Process::write(std::string_view input) {
    const bool taken = wait_until([&] {
        while (!input.empty()) {
            const ssize_t sent = ::send(input_.descriptor(), input.data(), input.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
            if (sent < 0) {
                break;
            }
            input.remove_prefix(static_cast<std::size_t>(sent));
        }
        return input.empty();
    });
    if (!taken) {
        throw std::runtime_error{name_ + " does not read its input\n" + err()};
    }
}

void Process::close_input() {
    input_ = {};
}

std::ptrdiff_t thread_count() {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
}

} // namespace consoomer::testing
