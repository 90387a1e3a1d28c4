#include "job.hpp"

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <exception>
#include <iostream>
#include <span>
#include <stdexcept>

namespace bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, host, port, user, password, vhost, dsn, cacert, database, exchange, count, size,
                                   queues, transports, threads, prefetch, batch, window, pause_ms, order_keys, backlog,
                                   rate, bare, plain_format, quorum, shared)

int run_role(int argc, char** argv, const std::map<std::string, Role>& roles) noexcept {
    try {
        const std::span arguments{argv, static_cast<std::size_t>(argc)};
        const char* job = std::getenv("BENCH_JOB");
        if (job == nullptr || arguments.size() != 2 || !roles.contains(arguments[1])) {
            throw std::invalid_argument{"this program needs a role and BENCH_JOB; run it through scripts/bench"};
        }
        std::cout << nlohmann::json(roles.at(arguments[1])(nlohmann::json::parse(job).get<Job>())) << '\n';
        return EXIT_SUCCESS;
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return EXIT_FAILURE;
    }
}

} // namespace bench
