#pragma once

#include <consoomer/detail/text.hpp>

#include <memory>
#include <string_view>

namespace spdlog {
class logger;
}

namespace consoomer::detail {

/// The user's logger, or one that writes warnings and errors to stderr. It keeps spdlog's headers out of other files.
/// Control characters in a line are escaped. Thread-safe, and safe under any lock.
///
/// The logger runs on a thread of its own, so that a sink that blocks or calls back stops nothing. A call waits a few
/// milliseconds for a quick sink, which puts the line out before what it explains, and not at all for a slow one.
class Log {
public:
    explicit Log(std::shared_ptr<spdlog::logger> logger);

    void debug(std::string_view line) const noexcept;
    void info(std::string_view line) const noexcept;
    void warn(std::string_view line) const noexcept;
    void error(std::string_view line) const noexcept;
    /// From a catch block: logs what was caught as an error, after `where`.
    void current_exception(std::string_view where) const noexcept;

    /// From now on no line waits for the sink, since an event loop's thread may be the one that logs.
    void never_wait() const noexcept;

    /// Waits up to a second for earlier lines.
    void flush() const noexcept;
    /// The same, and then drops what is left and all later lines, since what the sink uses may be about to go. The last
    /// copy's destructor does this too.
    void close() const noexcept;

private:
    class Writer;
    std::shared_ptr<Writer> writer_;
};

} // namespace consoomer::detail
