#include "console.hpp"

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

namespace consoomer::cli {
namespace {

class RemarkSink : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
    void sink_it_(const spdlog::details::log_msg& message) override {
        const std::string_view text{message.payload.data(), message.payload.size()};
        (message.level == spdlog::level::warn ? warn : note)(text);
    }
    void flush_() override {}
};

} // namespace

std::shared_ptr<spdlog::logger> make_logger() {
    auto logger = std::make_shared<spdlog::logger>("consoomer", std::make_shared<RemarkSink>());
    logger->set_level(spdlog::level::warn);
    return logger;
}

std::shared_ptr<spdlog::logger> silent_logger() {
    return std::make_shared<spdlog::logger>("consoomer");
}

} // namespace consoomer::cli
