#include "process.hpp"

#include <stdexcept>
#include <utility>

namespace consoomer::testing {

std::string Process::out() const {
    return read_file(files_.file("out"));
}

std::string Process::err() const {
    return read_file(files_.file("err"));
}

bool Process::wait_for_output(std::string_view text, std::chrono::milliseconds timeout) {
    const auto written = [&] { return out().find(text) != std::string::npos || err().find(text) != std::string::npos; };
    return wait_until([&] { return !running() || written(); }, timeout) && written();
}

ProcessResult Process::wait(std::chrono::milliseconds timeout) {
    if (!wait_until([this] { return !running(); }, timeout)) {
        throw std::runtime_error{name_ + " is still running\n" + out() + err()};
    }
    return {.status = status_.value_or(0), .out = out(), .err = err()};
}

ProcessResult run(const std::vector<std::string>& arguments, const ProcessOptions& options,
                  std::chrono::milliseconds timeout) {
    return Process{arguments, options}.wait(timeout);
}

std::string run_checked(const std::vector<std::string>& arguments, const ProcessOptions& options,
                        std::chrono::milliseconds timeout) {
    ProcessResult result = run(arguments, options, timeout);
    if (result.status != 0) {
        throw std::runtime_error{arguments.at(0) + " ended with status " + std::to_string(result.status) + "\n" +
                                 result.out + result.err};
    }
    return std::move(result.out);
}

} // namespace consoomer::testing
