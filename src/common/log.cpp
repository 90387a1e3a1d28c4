#include "log.hpp"

#include "callback_thread.hpp"
#include "waiting.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <cstdint>

namespace consoomer::detail {

class Log::Writer {
public:
    explicit Writer(std::shared_ptr<spdlog::logger> logger) : shared_{std::make_shared<Shared>(std::move(logger))} {}
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer() { close(); }

    void write(spdlog::level::level_enum level, std::string_view line) noexcept {
        if (!shared_->logger->should_log(level)) {
            return;
        }
        try {
            if (!thread_.post([shared = shared_, level, text = printable(line)] { shared->write(level, text); })) {
                ++shared_->dropped;
            }
            if (waits_) {
                await_quick_sink();
            }
        } catch (...) { // out of memory or of threads
            ++shared_->dropped;
        }
    }

    void never_wait() noexcept { waits_ = false; }

    void flush() noexcept {
        try {
            if (shared_->dropped > 0) {
                thread_.post([shared = shared_] { shared->write(spdlog::level::off, {}); });
            }
        } catch (...) { // there is nobody left to tell
        }
        // A line that is stuck has been using up the second already.
        thread_.await_idle(std::min(Clock::now(), shared_->writing_since.load()) + std::chrono::seconds{1});
    }

    void close() noexcept {
        flush();
        thread_.close();
    }

private:
    struct Shared {
        explicit Shared(std::shared_ptr<spdlog::logger> its_logger) : logger{std::move(its_logger)} {}

        /// Without a text, it only says what has been dropped.
        void write(spdlog::level::level_enum level, std::string_view text) noexcept {
            writing_since = Clock::now();
            try {
                if (!text.empty()) {
                    logger->log(level, spdlog::string_view_t{text.data(), text.size()});
                }
                if (const std::uint64_t count = dropped.exchange(0); count > 0) {
                    logger->log(spdlog::level::warn,
                                std::to_string(count) +
                                    " log lines were dropped, since the logger did not keep up or memory ran out");
                }
            } catch (...) { // there is nobody left to tell
            }
            writing_since = never;
        }

        std::shared_ptr<spdlog::logger> logger;
        std::atomic<Clock::time_point> writing_since{never};
        std::atomic<std::uint64_t> dropped{0};
    };

    /// Waiting is paid for from a credit that grows by a twentieth of the time that passes, up to two full waits.
    void await_quick_sink() {
        constexpr Duration longest = std::chrono::milliseconds{25};
        constexpr int share = 20;
        const Clock::time_point now = Clock::now();
        const Clock::time_point paid_until = std::max(paid_until_.load(), now - (2 * longest * share));
        if (paid_until < now) {
            thread_.await_idle(now + longest);
            paid_until_ = paid_until + ((Clock::now() - now) * share);
        }
    }

    std::shared_ptr<Shared> shared_;
    CallbackThread thread_{"consoomer-log"};
    std::atomic<bool> waits_{true};
    std::atomic<Clock::time_point> paid_until_{Clock::time_point::min()};
};

Log::Log(std::shared_ptr<spdlog::logger> logger) {
    if (!logger) {
        // Not registered, so the program's own spdlog setup stays as it is.
        logger = std::make_shared<spdlog::logger>("consoomer", std::make_shared<spdlog::sinks::stderr_sink_mt>());
        logger->set_level(spdlog::level::warn);
    }
    writer_ = std::make_shared<Writer>(std::move(logger));
}

void Log::debug(std::string_view line) const noexcept {
    writer_->write(spdlog::level::debug, line);
}
void Log::info(std::string_view line) const noexcept {
    writer_->write(spdlog::level::info, line);
}
void Log::warn(std::string_view line) const noexcept {
    writer_->write(spdlog::level::warn, line);
}
void Log::error(std::string_view line) const noexcept {
    writer_->write(spdlog::level::err, line);
}

void Log::never_wait() const noexcept {
    writer_->never_wait();
}

void Log::close() const noexcept {
    writer_->close();
}

void Log::flush() const noexcept {
    writer_->flush();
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
