#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// The standard streams and the terminal, unbuffered.
namespace consoomer::detail::platform {

/// By their descriptors.
enum Stream : int { standard_input, standard_output, standard_error };

/// How often a wait on a stream or a child looks at its stop token.
inline constexpr std::chrono::milliseconds tick{50};

/// Call it first. Afterwards no file or socket can take the place of a closed stream, a closed pipe is an error instead
/// of a signal, children leave their exit status, and text counts as UTF-8.
void prepare_process();

/// Nothing unless it is a terminal.
std::optional<std::size_t> terminal_width(Stream stream);
/// The cells that a terminal gives the character; negative if it is not printable.
int cells_of(char32_t character);
void discard_typed_input();

/// Appends what comes within `wait`, and says how much; nothing at the end. Throws `std::system_error` with `failure`.
std::optional<std::size_t> read_some(int descriptor, std::string& buffer, std::chrono::milliseconds wait,
                                     const char* failure);
/// Writes what stdout takes within a `tick`, and says how much; nothing if its reader has gone. Throws
/// `std::system_error`.
std::optional<std::size_t> write_some_to_stdout(std::string_view data);
/// Gives up silently on an error, or while stderr has taken nothing for a second, so that a reader that has stopped
/// holds up no deadline.
void write_to_stderr(std::string_view data);

/// What waits in stdout for its reader. Zero unless stdout is a pipe.
std::size_t unread_stdout_bytes();
bool stdout_is_closed();

} // namespace consoomer::detail::platform
