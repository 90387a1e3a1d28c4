#pragma once

#include <fmt/format.h>

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <system_error>

namespace soak {

/// Microseconds on a clock that all processes of one machine share.
inline std::int64_t now() {
    const auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::microseconds>(elapsed).count();
}

/// 256 bytes that all depend on the number, so that a consumer can tell a damaged or spliced body.
inline std::string body_of(std::uint64_t number) {
    return fmt::format("{0:031} {0:031} {0:031} {0:031} {0:031} {0:031} {0:031} {0:031} ", number);
}

/// Zero for a damaged body. No producer sends that number, so the checker reports it.
inline std::uint64_t number_of(const std::string& body) {
    const std::uint64_t number = std::strtoull(body.c_str(), nullptr, 10);
    return body == body_of(number) ? number : 0;
}

/// An append-only file in the format of checker.py. Each line is one write(), so it survives a SIGKILL that follows
/// it. Thread-safe.
class Ledger {
public:
    explicit Ledger(const std::string& path)
        : file_{::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644)} {
        if (file_ < 0) {
            throw std::system_error{errno, std::generic_category(), "cannot open " + path};
        }
    }
    Ledger(const Ledger&) = delete;
    Ledger& operator=(const Ledger&) = delete;
    ~Ledger() { ::close(file_); }

    /// `due` is zero for a message with no delay, and in a consumer's ledger.
    void record(std::uint64_t number, std::int64_t due = 0) const {
        // 64 bytes divide a page, so the kernel copies a line whole or not at all.
        const std::string line = fmt::format("{:21} {:20} {:20}\n", number, now(), due);
        if (::write(file_, line.data(), line.size()) != static_cast<ssize_t>(line.size())) {
            throw std::system_error{errno, std::generic_category(), "cannot write to the ledger"};
        }
    }

private:
    int file_;
};

} // namespace soak
