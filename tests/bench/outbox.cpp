// The relay, from PostgreSQL to the broker.
#include "job.hpp"
#include "message.hpp"
#include "meter.hpp"

#include <consoomer/consoomer.hpp>
#include <consoomer/sql/relay.hpp>

#include <libpq-fe.h>

#include <algorithm>
#include <future>
#include <memory>
#include <stdexcept>
#include <thread>

namespace bench {
namespace {

using namespace std::chrono_literals;

/// An outbox of its own, which is dropped at the end.
class BenchOutbox {
public:
    explicit BenchOutbox(const Job& job)
        : job_{job}, table_{table_name(job)}, outbox_{job.database + "?table_name=" + table_},
          connection_{PQconnectdb(job.database.c_str()), PQfinish} {
        outbox_.setup();
    }
    BenchOutbox(const BenchOutbox&) = delete;
    BenchOutbox& operator=(const BenchOutbox&) = delete;
    ~BenchOutbox() {
        const std::string drop = "DROP TABLE " + table_ + ", " + table_ + "_lease, " + table_ +
                                 "_failed; DROP FUNCTION " + table_ + "_notify";
        PQclear(PQexec(connection_.get(), drop.c_str()));
    }

    [[nodiscard]] const consoomer::sql::Outbox& outbox() const { return outbox_; }

    void run(const std::string& statement) const {
        const std::unique_ptr<PGresult, decltype(&PQclear)> reply{PQexec(connection_.get(), statement.c_str()),
                                                                  PQclear};
        if (PQresultStatus(reply.get()) != PGRES_COMMAND_OK) {
            throw std::runtime_error{PQerrorMessage(connection_.get())};
        }
    }

    void add(std::size_t number) const {
        const consoomer::Headers headers{
            {"type", message_type}, {"tenant", message_tenant}, {"attempt", message_attempt}};
        outbox_.add(connection_.get(), consoomer::Envelope{make_body(job_.size, number), headers});
    }

    /// Copies of one row that `add` wrote.
    void fill(std::size_t rows) const {
        add(0);
        run("INSERT INTO " + table_ + " (body, headers) SELECT body, headers FROM " + table_ + ", generate_series(2, " +
            std::to_string(rows) + ")");
    }

    /// Leaves the rows as a relay does that has sent them: deleted, and not yet vacuumed.
    void delete_all() const {
        run("ALTER TABLE " + table_ + " SET (autovacuum_enabled = false); DELETE FROM " + table_);
    }

private:
    static std::string table_name(const Job& job) {
        std::string name = job.exchange;
        std::ranges::replace(name, '-', '_');
        return name;
    }

    const Job& job_;
    std::string table_;
    consoomer::sql::Outbox outbox_;
    std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
};

consoomer::Transport relay_target(const Job& job) {
    consoomer::Transport transport{job.dsn + '/' + job.exchange + "?auto_setup=0&queue=" + job.queue(0) +
                                   "&default_publish_routing_key=" + job.queue(0)};
    transport.connect();
    return transport;
}

/// Runs `measure` once the relay is active, and then stops the relay.
template <class Measure>
Figures beside_relay(const BenchOutbox& table, consoomer::Transport& transport, Measure measure) {
    consoomer::sql::Relay relay{table.outbox(), transport};
    std::packaged_task<void(std::stop_token)> task{[&relay](const std::stop_token& stop) { relay.run(stop); }};
    std::future<void> ended = task.get_future();
    const std::jthread thread{std::move(task)};
    const auto wait_until = [&](const auto& condition) {
        while (!condition(relay.metrics())) {
            if (ended.wait_for(1ms) == std::future_status::ready) {
                ended.get();
            }
        }
    };
    wait_until([](const consoomer::sql::RelayMetrics& metrics) { return metrics.active; });
    return measure(wait_until);
}

/// The first `count` rows of a backlog. Since the relay sends some more before it stops, the queue is then emptied.
Figures relay_rate(const Job& job) {
    const BenchOutbox table{job};
    table.fill(job.count + job.backlog);
    consoomer::Transport transport = relay_target(job);
    Figures figures = beside_relay(table, transport, [&job](const auto& wait_until) {
        const Meter meter;
        wait_until([&job](const consoomer::sql::RelayMetrics& metrics) { return metrics.sent >= job.count; });
        return meter.stop();
    });
    const std::size_t deleted = job.count + job.backlog - table.outbox().backlog().waiting;
    if (transport.purge() != deleted || deleted < job.count) {
        throw std::runtime_error{"the queue does not hold the rows that the relay deleted"};
    }
    return figures;
}

/// From the start of a commit until a consumer has the message.
Figures relay_latency(const Job& job) {
    const BenchOutbox table{job};
    if (job.backlog > 0) {
        table.fill(job.backlog);
        table.delete_all();
    }
    consoomer::Transport transport = relay_target(job);
    consoomer::Transport consumer = relay_target(job);
    static_cast<void>(consumer.get(0ms));
    return beside_relay(table, transport, [&](const auto& /*wait_until*/) {
        std::vector<Clock::duration> samples(job.count);
        Tally tally;
        const Meter meter;
        for (std::size_t number = 0; number < job.count; ++number) {
            std::this_thread::sleep_for(std::chrono::milliseconds{job.pause_ms});
            table.run("BEGIN");
            table.add(number);
            const Clock::time_point start = Clock::now();
            table.run("COMMIT");
            const consoomer::Envelope envelope = consumer.get(30s).at(0);
            samples[number] = Clock::now() - start;
            tally.add(envelope.body());
            consumer.ack(envelope);
        }
        return with_latencies(tally.report(meter.stop()), std::move(samples));
    });
}

} // namespace
} // namespace bench

int main(int argc, char** argv) {
    return bench::run_role(argc, argv, {{"relay", bench::relay_rate}, {"commit-to-consumer", bench::relay_latency}});
}
