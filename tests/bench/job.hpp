#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace bench {

/// What one run does. The driver passes it as a JSON object in the variable `BENCH_JOB`, which keeps the password out
/// of the process list. driver/model.py describes the fields.
struct Job {
    std::string host{};
    std::uint16_t port = 0;
    std::string user{};
    std::string password{};
    std::string vhost{};
    std::string dsn{};
    std::string cacert{};
    std::string database{};
    std::string exchange{};
    std::size_t count = 0;
    std::size_t size = 0;
    std::size_t queues = 0;
    std::size_t transports = 0;
    std::size_t threads = 0;
    std::size_t prefetch = 0;
    std::size_t batch = 0;
    std::size_t window = 0;
    std::size_t pause_ms = 0;
    std::size_t order_keys = 0;
    std::size_t backlog = 0;
    std::size_t rate = 0;
    bool bare = false;
    bool plain_format = false;
    bool quorum = false;
    bool shared = false;

    /// A queue's name is its binding key too.
    [[nodiscard]] std::string queue(std::size_t index) const { return exchange + '.' + std::to_string(index); }
};

using Figures = std::map<std::string, double>;
using Role = std::function<Figures(const Job&)>;

/// The body of each program's `main`: runs the role that the argument names and prints its figures as JSON.
int run_role(int argc, char** argv, const std::map<std::string, Role>& roles) noexcept;

} // namespace bench
