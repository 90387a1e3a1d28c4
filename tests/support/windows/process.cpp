#include "support/process.hpp"

#include "platform/path.hpp"
#include "platform/windows/win32.hpp"
#include "support/environment.hpp"

#include <tlhelp32.h>

#include <stdexcept>

namespace consoomer::testing {
namespace {

using namespace detail::platform;

void require_win32(BOOL succeeded, const std::string& what) {
    if (!succeeded) {
        throw std::system_error{win32_error(), what};
    }
}

/// As the C runtime will read it.
std::string windows_word(std::string_view word) {
    std::string quoted = "\"";
    std::size_t backslashes = 0;
    for (const char c : word) {
        quoted.append(c == '"' ? backslashes + 1 : 0, '\\').push_back(c);
        backslashes = c == '\\' ? backslashes + 1 : 0;
    }
    return quoted.append(backslashes, '\\') + "\" ";
}

std::wstring environment_block(const std::map<std::string, std::optional<std::string>>& changes) {
    std::wstring block;
    const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> own{GetEnvironmentStringsW(),
                                                                           FreeEnvironmentStringsW};
    for (std::wstring_view entry = own.get(); !entry.empty(); entry = entry.data() + entry.size() + 1) {
        if (!changes.contains(narrow(entry.substr(0, entry.find(L'='))))) {
            block.append(entry).push_back(L'\0');
        }
    }
    for (const auto& [name, value] : changes) {
        if (value) {
            block.append(widen(name + '=' + *value)).push_back(L'\0');
        }
    }
    return block;
}

OwnedHandle inheritable_file(const std::string& path, DWORD access) {
    SECURITY_ATTRIBUTES inherited{sizeof inherited, nullptr, TRUE};
    OwnedHandle file = own(CreateFileW(widen(path).c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE, &inherited,
                                       OPEN_EXISTING, 0, nullptr));
    require_win32(file != nullptr, "cannot open " + path);
    return file;
}

/// A path with a drive, as the system below Wine knows it.
std::string host_path(const std::string& word) {
    auto* const convert = system_function<char * CDECL(const wchar_t*)>(L"kernel32.dll", "wine_get_unix_file_name");
    if (convert == nullptr) {
        throw std::runtime_error{"this test starts a Linux program, and so needs Wine: run scripts/platforms windows"};
    }
    char* const converted = starts_with_drive(word) ? convert(widen(word).c_str()) : nullptr;
    std::string path = converted != nullptr ? converted : word;
    HeapFree(GetProcessHeap(), 0, converted);
    return path;
}

std::string shell_word(const std::string& word) {
    std::string quoted = "'";
    for (const char c : host_path(word)) {
        quoted += c == '\'' ? std::string{"'\\''"} : std::string{c};
    }
    return quoted + "' ";
}

/// Wine starts a program of its host, but gives no handle to wait on. So the commands leave their results in files.
void start_host_shell(const std::string& script) {
    std::wstring line = widen("sh " + windows_word(host_path(script)));
    STARTUPINFOW startup{};
    startup.cb = sizeof startup;
    PROCESS_INFORMATION ignored{};
    require_win32(CreateProcessW(LR"(Z:\bin\sh)", line.data(), nullptr, nullptr, FALSE, DETACHED_PROCESS, nullptr,
                                 nullptr, &startup, &ignored),
                  "cannot start /bin/sh");
}

std::optional<int> number_in(const std::string& file) {
    const std::string text = std::filesystem::exists(to_path(file)) ? read_file(to_path(file)) : "";
    return text.ends_with('\n') ? std::optional{std::stoi(text)} : std::nullopt;
}

/// Returns its process id, which is its group's too.
int start_host_program(const std::vector<std::string>& arguments, const ProcessOptions& options, const TempDir& files) {
    std::string script = "exec <" + shell_word(files.write("in", options.input)) + ">>" +
                         shell_word(files.file("out")) + "2>>" + shell_word(files.file("err")) + '\n';
    for (const auto& [name, value] : options.env) {
        script += value ? "export " + shell_word(name + '=' + *value) + '\n' : "unset " + shell_word(name) + '\n';
    }
    script += options.directory.empty() ? "" : "cd " + shell_word(options.directory) + '\n';
    script += "setsid ";
    for (const std::string& argument : arguments) {
        script += shell_word(argument);
    }
    script += "<" + shell_word(files.file("in")) + "&\necho $! >" + shell_word(files.file("pid")) +
              "\nwait $! 2>/dev/null\necho $? >" + shell_word(files.file("status")) + '\n';
    start_host_shell(files.write("start.sh", script));
    if (!wait_until([&] { return number_in(files.file("pid")).has_value(); })) {
        throw std::runtime_error{"cannot start " + arguments.at(0)};
    }
    return *number_in(files.file("pid"));
}

} // namespace

Process::Process(const std::vector<std::string>& arguments, const ProcessOptions& options) {
    std::string line;
    for (const std::string& argument : arguments) {
        name_.append(name_.empty() ? "" : " ").append(argument);
        line += windows_word(argument);
    }
    const std::string out = files_.write("out", "");
    const std::string err = files_.write("err", "");
    if (!arguments.at(0).ends_with(".exe")) {
        pid_ = start_host_program(arguments, options, files_);
        return;
    }

    OwnedHandle child_input;
    if (options.keep_input_open) {
        HANDLE reading = nullptr;
        HANDLE writing = nullptr;
        require_win32(CreatePipe(&reading, &writing, nullptr, 1U << 20U), "cannot make a pipe");
        child_input = own(reading);
        input_ = own(writing);
        SetHandleInformation(reading, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    } else {
        child_input = inheritable_file(files_.write("in", options.input), GENERIC_READ);
    }
    const OwnedHandle child_output = inheritable_file(out, GENERIC_WRITE);
    const OwnedHandle child_errors = inheritable_file(err, GENERIC_WRITE);
    STARTUPINFOW startup{};
    startup.cb = sizeof startup;
    startup.dwFlags = STARTF_USESTDHANDLES;
    startup.hStdInput = child_input.get();
    startup.hStdOutput = child_output.get();
    startup.hStdError = child_errors.get();
    PROCESS_INFORMATION child{};
    const std::wstring directory = widen(options.directory);
    require_win32(CreateProcessW(widen(arguments.front()).c_str(), widen(line).data(), nullptr, nullptr, TRUE,
                                 CREATE_UNICODE_ENVIRONMENT, environment_block(options.env).data(),
                                 directory.empty() ? nullptr : directory.c_str(), &startup, &child),
                  "cannot start " + name_);
    CloseHandle(child.hThread);
    handle_ = own(child.hProcess);
    pid_ = static_cast<int>(child.dwProcessId);
    if (options.keep_input_open) {
        write(options.input);
    }
}

Process::~Process() {
    if (running()) {
        signal(SIGKILL);
        static_cast<void>(wait_until([this] { return !running(); }));
    }
}

bool Process::running() {
    if (!handle_) {
        status_ = number_in(files_.file("status"));
    } else if (DWORD code = 0;
               WaitForSingleObject(handle_.get(), 0) == WAIT_OBJECT_0 && GetExitCodeProcess(handle_.get(), &code)) {
        status_ = code == CONTROL_C_EXIT ? 128 + SIGINT : static_cast<int>(code);
    }
    return !status_;
}

void Process::signal(int number) const {
    if (!handle_) {
        start_host_shell(files_.write("kill.sh", "kill -" + std::to_string(number) + " -" + std::to_string(pid_)));
    } else if (number == SIGKILL) {
        TerminateProcess(handle_.get(), 128 + SIGKILL);
    } else {
        // This is how a console delivers a key. GenerateConsoleCtrlEvent would reach us too.
        const std::uintptr_t event = number == SIGINT ? CTRL_C_EVENT : CTRL_BREAK_EVENT;
        own(CreateRemoteThread(handle_.get(), nullptr, 0,
                               system_function<DWORD WINAPI(void*)>(L"kernelbase.dll", "CtrlRoutine"),
                               reinterpret_cast<void*>(event), 0, nullptr));
    }
}

void Process::write(std::string_view input) {
    DWORD count = 0;
    require_win32(input.empty() ||
                      WriteFile(input_.get(), input.data(), static_cast<DWORD>(input.size()), &count, nullptr),
                  name_ + " does not read its input");
}

void Process::close_input() {
    input_.reset();
}

void set_variable_for_dlls(const char* name, const std::string& value) {
    if (auto* const put = system_function<int CDECL(const char*, const char*)>(L"ucrtbase.dll", "_putenv_s")) {
        put(name, value.c_str());
    }
}

std::ptrdiff_t thread_count() {
    const OwnedHandle snapshot = own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0));
    THREADENTRY32 thread{};
    thread.dwSize = sizeof thread;
    std::ptrdiff_t count = 0;
    for (BOOL more = Thread32First(snapshot.get(), &thread); more; more = Thread32Next(snapshot.get(), &thread)) {
        count += thread.th32OwnerProcessID == GetCurrentProcessId() ? 1 : 0;
    }
    return count;
}

} // namespace consoomer::testing
