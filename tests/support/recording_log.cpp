#include "recording_log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <thread>

namespace consoomer::testing {

namespace {

bool is_some_log_being_written() {
    std::error_code ignored;
    for (std::filesystem::directory_iterator task{"/proc/self/task", ignored}, end; task != end;
         task.increment(ignored)) {
        std::string name;
        if (std::ifstream{task->path() / "comm"} >> name && name == "consoomer-log") {
            return true;
        }
    }
    return false;
}

} // namespace

class RecordingLog::Sink : public spdlog::sinks::sink {
public:
    void log(const spdlog::details::log_msg& message) override {
        const auto level = spdlog::level::to_string_view(message.level);
        std::string line{level.data(), level.size()};
        line.append(": ").append(message.payload.data(), message.payload.size());
        const std::scoped_lock lock{mutex_};
        lines_.push_back(std::move(line));
    }
    void flush() override {}
    void set_pattern(const std::string& /*pattern*/) override {}
    void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

    std::vector<std::string> lines() const {
        const std::scoped_lock lock{mutex_};
        return lines_;
    }

private:
    mutable std::mutex mutex_;
    std::vector<std::string> lines_;
};

RecordingLog::RecordingLog()
    : sink_{std::make_shared<Sink>()}, logger_{std::make_shared<spdlog::logger>("test", sink_)} {
    logger_->set_level(spdlog::level::trace);
}

std::vector<std::string> RecordingLog::lines() const {
    // A line can still be on its way when the call that it explains has returned.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{2};
    while (is_some_log_being_written() && std::chrono::steady_clock::now() < deadline) {
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    return sink_->lines();
}

std::string RecordingLog::text() const {
    std::string all;
    for (const std::string& line : lines()) {
        all.append(line).append("\n");
    }
    return all;
}

std::size_t RecordingLog::count(std::string_view part) const {
    return static_cast<std::size_t>(std::ranges::count_if(
        lines(), [part](const std::string& line) { return line.find(part) != std::string::npos; }));
}

} // namespace consoomer::testing
