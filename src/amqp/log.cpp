#include <consoomer/detail/log.hpp>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace consoomer::detail {

namespace {

void write(spdlog::logger& logger, spdlog::level::level_enum level, std::string_view line) noexcept {
    try {
        if (logger.should_log(level)) {
            const std::string text = printable(line);
            logger.log(level, spdlog::string_view_t{text.data(), text.size()});
        }
    } catch (...) { // NOLINT(bugprone-empty-catch): a failing sink must not take the I/O thread down
    }
}

} // namespace

Log::Log(std::shared_ptr<spdlog::logger> logger) : logger_{std::move(logger)} {
    if (!logger_) {
        // Not registered, so the program's own spdlog setup stays as it is.
        logger_ = std::make_shared<spdlog::logger>("consoomer", std::make_shared<spdlog::sinks::stderr_sink_mt>());
        logger_->set_level(spdlog::level::warn);
    }
}

void Log::debug(std::string_view line) const noexcept {
    write(*logger_, spdlog::level::debug, line);
}
void Log::info(std::string_view line) const noexcept {
    write(*logger_, spdlog::level::info, line);
}
void Log::warn(std::string_view line) const noexcept {
    write(*logger_, spdlog::level::warn, line);
}
void Log::error(std::string_view line) const noexcept {
    write(*logger_, spdlog::level::err, line);
}

void Log::current_exception(std::string_view where) const noexcept {
    try {
        try {
            throw;
        } catch (const std::exception& caught) {
            error(std::string{where} + ": " + caught.what());
        }
    } catch (...) {
        error(where);
    }
}

} // namespace consoomer::detail
