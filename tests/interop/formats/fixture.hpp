#pragma once

#include "support/broker.hpp"
#include "support/catch.hpp"
#include "support/peer.hpp"
#include "support/process.hpp"
#include "support/recording_log.hpp"
#include "support/wait.hpp"

#include <consoomer/messenger/messenger.hpp>
#include <consoomer/sql/transports.hpp>

#include <algorithm>
#include <future>
#include <string>
#include <vector>

namespace consoomer::testing {

using Texts = std::vector<std::string>;

struct Order {
    int id = 0;
    bool operator==(const Order&) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, id)

/// `Config::from_dsn`, with one retry after `delay`.
inline messenger::Config quick_config(const std::string& dsn, const RecordingLog& log,
                                      std::chrono::milliseconds delay = {}) {
    auto config = messenger::Config::from_dsn(dsn);
    config.logger = log.logger();
    config.transports.front().retry_strategy.delays = {delay};
    return config;
}

/// Runs the worker on another thread until it has handled or parked so many messages.
inline void work_until_settled(messenger::Worker& worker, std::uint64_t count) {
    auto run = std::async(std::launch::async, [&worker] { worker.run(); });
    const bool settled = wait_until([&] {
        const messenger::WorkerMetrics metrics = worker.metrics();
        return metrics.handled + metrics.parked >= count || run.wait_for(0s) == std::future_status::ready;
    });
    worker.stop();
    run.get();
    REQUIRE(settled);
}

/// The text of what `call` throws.
template <class Expected = Error, class Call>
std::string error_of(Call call) {
    try {
        call();
    } catch (const Expected& error) {
        return error.what();
    }
    return "nothing was thrown";
}

/// An exchange and a queue with one unique name on the shared broker, and the queues beside them.
class Shop {
public:
    Shop() = default;
    Shop(const Shop&) = delete;
    Shop& operator=(const Shop&) = delete;
    ~Shop() {
        try {
            for (const char* suffix : {".failed", ".failed.undecodable", ".suspect", ".undecodable", ".0", ".1"}) {
                peer.delete_queue(name + suffix);
            }
        } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): the test's own verdict stands
        }
    }

    [[nodiscard]] std::string dsn(const std::string& query = "exchange_type=topic&binding_keys[]=#") const {
        std::string encoded = query;
        if (encoded.ends_with('#')) {
            encoded.replace(encoded.size() - 1, 1, "%23");
        }
        return shared_broker().dsn(name, "queue=" + name + '&' + encoded);
    }

    /// `message` is a Python literal, as tests/support/peer.py describes it.
    void pika_publish(const std::string& key, const std::string& message) const {
        run_checked(pika({"publish", name, key}), {.input = message});
    }

    /// The next message of the queue that has our name plus `suffix`, as a Python literal.
    [[nodiscard]] std::string pika_literal(const std::string& suffix = {}) const {
        return run_checked(pika({"get", name + suffix}));
    }

    /// The same in JSON, for a body in UTF-8.
    [[nodiscard]] nlohmann::json pika_get(const std::string& suffix = {}) const {
        return nlohmann::json::parse(
            run_checked({"/usr/bin/python3", "-c",
                         "import ast, json; print(json.dumps(ast.literal_eval(input()), default=bytes.decode))"},
                        {.input = pika_literal(suffix)}));
    }

    Peer peer;
    std::string name = peer.temporary_name("shop");
    RecordingLog log;

private:
    static Texts pika(const Texts& arguments) {
        Texts command{"/usr/bin/python3", source_path("tests/support/peer.py"), std::to_string(shared_broker().port())};
        command.insert(command.end(), arguments.begin(), arguments.end());
        return command;
    }
};

} // namespace consoomer::testing
