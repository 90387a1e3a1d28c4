#include "platform/cli/streams.hpp"

#include "stream_thread.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

// The streams are used by their handles, past the C runtime, which would change line ends and stop at Ctrl-Z.
namespace consoomer::detail::platform {
namespace {

using Outcome = StreamThread::Outcome;

constexpr std::size_t stream_chunk = 65536;

HANDLE handle_of(int stream) {
    return GetStdHandle(stream == standard_input    ? STD_INPUT_HANDLE
                        : stream == standard_output ? STD_OUTPUT_HANDLE
                                                    : STD_ERROR_HANDLE);
}

std::optional<DWORD> console_mode(HANDLE handle) {
    DWORD mode = 0;
    return GetConsoleMode(handle, &mode) ? std::optional{mode} : std::nullopt;
}

Outcome outcome_of(BOOL succeeded) {
    return {.error = succeeded ? DWORD{ERROR_SUCCESS} : GetLastError()};
}

bool means_other_end_closed(DWORD error) {
    return error == ERROR_BROKEN_PIPE || error == ERROR_NO_DATA || error == ERROR_PIPE_NOT_CONNECTED;
}

Outcome read_console_line(HANDLE console) {
    constexpr wchar_t control_z = 0x1A;
    std::wstring line;
    while (!line.ends_with(L'\n')) {
        std::array<wchar_t, 1024> part{};
        DWORD count = 0;
        Outcome outcome = outcome_of(ReadConsoleW(console, part.data(), DWORD{part.size()}, &count, nullptr));
        if (count == 0) { // Ctrl-C ends the read, and is no end of the input
            return outcome.error == ERROR_OPERATION_ABORTED ? Outcome{} : outcome;
        }
        line.append(part.data(), count);
    }
    return line.starts_with(control_z) ? Outcome{.error = ERROR_HANDLE_EOF} : Outcome{.bytes = narrow(line)};
}

Outcome read_from(HANDLE handle) {
    if (console_mode(handle)) {
        return read_console_line(handle);
    }
    std::string bytes(stream_chunk, '\0');
    DWORD count = 0;
    Outcome outcome = outcome_of(ReadFile(handle, bytes.data(), DWORD{stream_chunk}, &count, nullptr));
    // From a pipe, no bytes are an empty write.
    if (outcome.error == ERROR_SUCCESS && count == 0 && GetFileType(handle) != FILE_TYPE_PIPE) {
        outcome.error = ERROR_HANDLE_EOF;
    }
    outcome.bytes = std::move(bytes.erase(count));
    return outcome;
}

/// A console gets UTF-16, which leaves its code page as the shell has set it.
Outcome write_to(HANDLE handle, std::string bytes) {
    DWORD count = 0;
    Outcome outcome;
    if (console_mode(handle)) {
        const std::wstring text = widen(bytes);
        outcome = outcome_of(WriteConsoleW(handle, text.data(), static_cast<DWORD>(text.size()), &count, nullptr));
    } else {
        outcome = outcome_of(WriteFile(handle, bytes.data(), static_cast<DWORD>(bytes.size()), &count, nullptr));
        bytes.erase(count);
    }
    outcome.bytes = std::move(bytes);
    return outcome;
}

/// Ends between two characters, if it is text.
std::string first_chunk(std::string_view data) {
    std::size_t size = std::min(data.size(), stream_chunk);
    while (size < data.size() && size > stream_chunk - 3 && (static_cast<unsigned char>(data[size]) & 0xC0U) == 0x80) {
        --size;
    }
    return std::string{data.substr(0, size)};
}

bool has_lost_its_reader(HANDLE pipe) {
    constexpr int pipe_local_information = 24;
    constexpr std::size_t state = 8;
    constexpr ULONG closing_state = 4;
    static auto* const query =
        system_function<LONG WINAPI(HANDLE, void*, void*, ULONG, int)>(L"ntdll.dll", "NtQueryInformationFile");
    std::array<ULONG_PTR, 2> status{};
    std::array<ULONG, 10> facts{};
    return query(pipe, status.data(), facts.data(), sizeof facts, pipe_local_information) == 0 &&
           facts[state] == closing_state;
}

/// Windows does not say how much waits in a pipe, but a flush returns once the reader has taken all of it.
class StandardOutput {
public:
    std::optional<std::size_t> write_some(std::string_view data) {
        const std::lock_guard lock{mutex_};
        if (flushing_) {
            CancelIoEx(handle_, nullptr);
            finish_flush(std::chrono::milliseconds{1});
            return 0;
        }
        if (!thread_.is_busy()) {
            thread_.start([handle = handle_, chunk = first_chunk(data)] { return write_to(handle, chunk); });
        }
        const std::optional<Outcome> outcome = thread_.finish(tick);
        if (!outcome) {
            return 0;
        }
        if (means_other_end_closed(outcome->error)) {
            closed_ = true;
            return std::nullopt;
        }
        if (outcome->error != ERROR_SUCCESS) {
            throw std::system_error{win32_error(outcome->error), "cannot write to stdout"};
        }
        unread_ += is_pipe_ ? outcome->bytes.size() : 0;
        // It may be a write that an earlier caller has given up.
        return data.starts_with(outcome->bytes) ? outcome->bytes.size() : 0;
    }

    std::size_t unread() {
        const std::lock_guard lock{mutex_};
        if (unread_ > 0 && !closed_ && !thread_.is_busy()) {
            flushing_ = true;
            thread_.start([handle = handle_] {
                // A flush also succeeds on a pipe whose reader has gone, and has thrown the rest away.
                return has_lost_its_reader(handle) ? Outcome{.error = ERROR_BROKEN_PIPE}
                                                   : outcome_of(FlushFileBuffers(handle));
            });
        }
        finish_flush({});
        return unread_;
    }

    bool is_closed() {
        const std::lock_guard lock{mutex_};
        finish_flush({});
        // A call on the handle would wait for the one that is under way.
        closed_ = closed_ || (is_pipe_ && !thread_.is_busy() && has_lost_its_reader(handle_));
        return closed_;
    }

private:
    void finish_flush(std::chrono::milliseconds wait) {
        if (const std::optional<Outcome> outcome = flushing_ ? thread_.finish(wait) : std::nullopt) {
            flushing_ = false;
            if (means_other_end_closed(outcome->error)) {
                closed_ = true;
            } else if (outcome->error != ERROR_OPERATION_ABORTED) { // what cannot be flushed counts as a file does
                unread_ = 0;
            }
        }
    }

    HANDLE handle_ = handle_of(standard_output);
    bool is_pipe_ = GetFileType(handle_) == FILE_TYPE_PIPE;
    std::mutex mutex_;
    StreamThread thread_;
    std::size_t unread_ = 0;
    bool flushing_ = false;
    bool closed_ = false;
};

StandardOutput& the_output() {
    static StandardOutput output;
    return output;
}

/// Lets the console act on escape sequences until the program ends.
class EscapeSequences {
public:
    explicit EscapeSequences(Stream stream) : handle_{handle_of(stream)}, earlier_{console_mode(handle_)} {
        if (earlier_) {
            SetConsoleMode(handle_, *earlier_ | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
        }
    }
    EscapeSequences(const EscapeSequences&) = delete;
    EscapeSequences& operator=(const EscapeSequences&) = delete;
    ~EscapeSequences() {
        if (earlier_) {
            SetConsoleMode(handle_, *earlier_);
        }
    }

private:
    HANDLE handle_;
    std::optional<DWORD> earlier_;
};

} // namespace

void prepare_process() {
    static const EscapeSequences on_output{standard_output};
    static const EscapeSequences on_error{standard_error};
}

std::optional<std::size_t> terminal_width(Stream stream) {
    constexpr std::size_t usual_width = 80;
    if (!console_mode(handle_of(stream))) {
        return std::nullopt;
    }
    CONSOLE_SCREEN_BUFFER_INFO screen{};
    return GetConsoleScreenBufferInfo(handle_of(stream), &screen)
               ? static_cast<std::size_t>(screen.srWindow.Right - screen.srWindow.Left + 1)
               : usual_width;
}

int cells_of(char32_t character) {
    const auto within = [character](char32_t first, char32_t last) { return character >= first && character <= last; };
    if (character < 0x20 || within(0x7F, 0x9F) || within(0x2028, 0x2029)) {
        return -1;
    }
    // Combining marks, characters of no width, and variation selectors.
    if (within(0x300, 0x36F) || within(0x200B, 0x200F) || within(0x20D0, 0x20FF) || within(0xFE00, 0xFE0F)) {
        return 0;
    }
    // Windows has no call for the width. These are the blocks of Chinese, Japanese and Korean, and the emoji.
    const bool is_wide = within(0x1100, 0x115F) || within(0x2E80, 0xA4CF) || within(0xAC00, 0xD7A3) ||
                         within(0xF900, 0xFAFF) || within(0xFE30, 0xFE6F) || within(0xFF01, 0xFF60) ||
                         within(0xFFE0, 0xFFE6) || within(0x1F300, 0x1FAFF) || within(0x20000, 0x3FFFD);
    return is_wide ? 2 : 1;
}

void discard_typed_input() {
    FlushConsoleInputBuffer(handle_of(standard_input));
}

// Here stdin is the only stream that is read.
std::optional<std::size_t> read_some(int descriptor, std::string& buffer, std::chrono::milliseconds wait,
                                     const char* failure) {
    static StreamThread thread;
    if (!thread.is_busy()) {
        thread.start([handle = handle_of(descriptor)] { return read_from(handle); });
    }
    const Outcome outcome = thread.finish(wait).value_or(Outcome{});
    if (outcome.error == ERROR_HANDLE_EOF || means_other_end_closed(outcome.error)) {
        return std::nullopt;
    }
    if (outcome.error != ERROR_SUCCESS) {
        throw std::system_error{win32_error(outcome.error), failure};
    }
    buffer += outcome.bytes;
    return outcome.bytes.size();
}

std::optional<std::size_t> write_some_to_stdout(std::string_view data) {
    return the_output().write_some(data);
}

void write_to_stderr(std::string_view data) {
    static std::mutex mutex;
    static StreamThread thread;
    const std::lock_guard lock{mutex};
    if (thread.is_busy() && !thread.finish({})) {
        return;
    }
    while (!data.empty()) {
        thread.start([chunk = first_chunk(data)] { return write_to(handle_of(standard_error), chunk); });
        const std::optional<Outcome> outcome = thread.finish(std::chrono::seconds{1});
        if (!outcome || outcome->error != ERROR_SUCCESS || outcome->bytes.empty()) {
            return;
        }
        data.remove_prefix(outcome->bytes.size());
    }
}

std::size_t unread_stdout_bytes() {
    return the_output().unread();
}

bool stdout_is_closed() {
    return the_output().is_closed();
}

} // namespace consoomer::detail::platform
