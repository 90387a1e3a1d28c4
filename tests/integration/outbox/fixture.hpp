#pragma once

#include "support/app_connection.hpp"
#include "support/peer.hpp"
#include "support/recording_log.hpp"
#include "support/sql_table.hpp"

#include <consoomer/consoomer.hpp>
#include <consoomer/sql/sql.hpp>

#include <future>

namespace consoomer::testing {

/// A relay on a thread of its own.
class RunningRelay {
public:
    template <class Target>
    RunningRelay(const sql::Outbox& outbox, Target& target, sql::RelayOptions options = {})
        : relay_{outbox, target, std::move(options)},
          ended_{std::async(std::launch::async, [this] { relay_.run(stop_.get_token()); })} {}
    RunningRelay(const RunningRelay&) = delete;
    RunningRelay& operator=(const RunningRelay&) = delete;
    ~RunningRelay() { stop_.request_stop(); }

    sql::Relay* operator->() { return &relay_; }
    [[nodiscard]] bool has_sent(std::uint64_t rows) const {
        return wait_until([&] { return relay_.metrics().sent == rows; });
    }
    /// Throws what `run()` did.
    void stop() {
        stop_.request_stop();
        ended_.get();
    }

private:
    sql::Relay relay_;
    std::stop_source stop_;
    std::future<void> ended_;
};

/// An outbox that is set up, an application's connection to it, and a queue that takes every routing key.
struct OutboxScene {
    explicit OutboxScene(const std::string& database_dsn)
        : outbox{[&] {
              sql::Outbox made{sql::parse_dsn(database_dsn, {.logger = log.logger()})};
              made.setup();
              return made;
          }()},
          app{database_dsn} {
        peer.declare_exchange(queue, {.type = "topic"});
        peer.declare_queue(queue);
        peer.bind(queue, queue, "#");
    }

    [[nodiscard]] std::string broker_dsn(std::uint16_t port = shared_broker().port()) const {
        return dsn_for(port, queue, "exchange_type=topic&auto_setup=0");
    }
    std::string add(const std::string& body) const { return outbox.add(app.ref(), Envelope{body}); }
    /// The bodies `first` to `last` in one transaction, which it returns.
    std::vector<std::string> add_numbers(int first, int last) const {
        std::vector<std::string> bodies;
        app.begin();
        for (int number = first; number <= last; ++number) {
            add(bodies.emplace_back(std::to_string(number)));
        }
        app.run("COMMIT");
        return bodies;
    }

    RecordingLog log;
    sql::Outbox outbox;
    AppConnection app;
    Peer peer;
    std::string queue = peer.temporary_name("outbox");
    Transport transport{parse_dsn(broker_dsn(), {.logger = log.logger()})};
};

} // namespace consoomer::testing
