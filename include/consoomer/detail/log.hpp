#pragma once

#include <consoomer/detail/text.hpp>

#include <memory>
#include <string_view>

namespace spdlog {
class logger;
}

namespace consoomer::detail {

/// The user's logger, or one that writes warnings and errors to stderr. It keeps spdlog's headers out of other files.
/// Control characters in a line are escaped. Thread-safe.
class Log {
public:
    explicit Log(std::shared_ptr<spdlog::logger> logger);

    void debug(std::string_view line) const noexcept;
    void info(std::string_view line) const noexcept;
    void warn(std::string_view line) const noexcept;
    void error(std::string_view line) const noexcept;
    /// From a catch block: logs what was caught as an error, after `where`.
    void current_exception(std::string_view where) const noexcept;

private:
    std::shared_ptr<spdlog::logger> logger_;
};

} // namespace consoomer::detail
