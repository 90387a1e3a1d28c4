#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace spdlog {
class logger;
}

namespace consoomer::testing {

/// Keeps what is logged, at every level, as "warning: text", "error: text", "info: text" or "debug: text".
/// Thread-safe; the logger may outlive it.
class RecordingLog {
public:
    RecordingLog();

    /// For `Options::logger`.
    [[nodiscard]] std::shared_ptr<spdlog::logger> logger() const { return logger_; }

    [[nodiscard]] std::vector<std::string> lines() const;
    /// All lines, each ended by a newline.
    [[nodiscard]] std::string text() const;
    /// The number of lines that contain `part`.
    [[nodiscard]] std::size_t count(std::string_view part) const;
    [[nodiscard]] bool contains(std::string_view part) const { return count(part) > 0; }

private:
    class Sink;
    std::shared_ptr<Sink> sink_;
    std::shared_ptr<spdlog::logger> logger_;
};

} // namespace consoomer::testing
