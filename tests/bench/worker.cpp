// The messenger's worker: its rate, its cost at rest and how soon it takes up a message.
#include "job.hpp"
#include "message.hpp"
#include "meter.hpp"

#include <consoomer/messenger/messenger.hpp>
#include <consoomer/sql/transports.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <mutex>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace bench {
namespace {

namespace messenger = consoomer::messenger;

constexpr std::size_t json_overhead = body_start.size() + body_end.size();

struct Ping {
    std::uint64_t id = 0;
    std::string text{};
    /// Of the body, if `text` is left empty.
    std::size_t size = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ping, id, text)

/// Reads only the id, as the transport's own handler does, so that the worker's cost shows without that of JSON.
struct IdCodec {
    static std::string encode(const Ping& ping) { return make_body(ping.size, ping.id - first_id); }
    static Ping decode(std::string_view body) { return {.id = read_id(body), .size = body.size()}; }
    static std::string_view content_type() { return "application/json"; }
};

/// An AMQP transport for each queue, and then `failed` and `dead` if the job has a database.
messenger::Bus make_bus(const Job& job) {
    const auto format = job.plain_format ? messenger::Format::plain : messenger::Format::symfony_json;
    messenger::Config config;
    for (std::size_t index = 0; index < job.queues; ++index) {
        const std::string queue = job.queue(index);
        std::string dsn =
            job.dsn + '/' + job.exchange + "?auto_setup=0&queue=" + queue + "&default_publish_routing_key=" + queue;
        if (job.prefetch > 0) {
            dsn += "&max_unacked_messages=" + std::to_string(job.prefetch);
        }
        config.transports.push_back({.name = queue, .dsn = dsn, .format = format});
    }
    if (!job.database.empty()) {
        config.database_url = job.database;
        for (const char* name : {"failed", "dead"}) {
            config.transports.push_back({.name = name, .dsn = "doctrine://default?queue_name=" + job.exchange + name});
        }
    }
    messenger::Bus bus{std::move(config), consoomer::sql::transports()};
    job.bare ? bus.declare<Ping>(message_type, IdCodec{}) : bus.declare<Ping>(message_type);
    return bus;
}

Figures work(const Job& job) {
    const messenger::Bus bus = make_bus(job);
    std::mutex mutex;
    Tally tally;
    messenger::WorkerOptions options{
        .transports = bus.transport_names(), .threads = job.threads, .message_limit = job.count};
    if (job.order_keys > 0) {
        options.order_by = [keys = job.order_keys](const consoomer::Envelope& envelope) {
            return std::to_string(read_id(envelope.body()) % keys);
        };
    }
    messenger::Worker worker{bus, std::move(options)};
    const auto handle = [&](std::span<const Ping> pings) {
        std::this_thread::sleep_for(std::chrono::milliseconds(job.pause_ms));
        const std::lock_guard lock{mutex};
        for (const Ping& ping : pings) {
            tally.add(ping.id, job.bare ? ping.size : ping.text.size() + json_overhead);
        }
    };
    if (job.batch > 1) {
        worker.on_batch<Ping>(handle, {.size = job.batch, .linger = std::chrono::milliseconds{50}});
    } else {
        worker.on<Ping>([&handle](const Ping& ping) { handle({&ping, 1}); });
    }
    const Meter meter;
    worker.run();
    return tally.report(meter.stop());
}

/// A worker that runs in the background and is sent one message at a time.
class ProbedWorker {
public:
    explicit ProbedWorker(const Job& job)
        : bus_{make_bus(job)}, names_{bus_.transport_names()}, text_(job.size - json_overhead, 'x'),
          handled_(job.count), worker_{bus_, {.transports = names_, .threads = job.threads}} {
        worker_.on<Ping>([this](const Ping& ping) {
            tally_.add(ping.id, ping.text.size() + json_overhead);
            handled_.at(ping.id - first_id).set_value(Clock::now());
        });
        running_ = std::async(std::launch::async, [this] { worker_.run(); });
    }
    ProbedWorker(const ProbedWorker&) = delete;
    ProbedWorker& operator=(const ProbedWorker&) = delete;
    ~ProbedWorker() { worker_.stop(); }

    [[nodiscard]] std::size_t transports() const { return names_.size(); }

    /// The time from the call of `dispatch` to that of the handler.
    Clock::duration probe(std::size_t number, std::size_t transport) {
        std::future<Clock::time_point> handled = handled_.at(number).get_future();
        const Clock::time_point start = Clock::now();
        bus_.dispatch(Ping{first_id + number, text_}, messenger::TransportNamesStamp{{names_.at(transport)}});
        if (handled.wait_for(std::chrono::seconds{30}) != std::future_status::ready) {
            throw std::runtime_error{"the worker never took a message from " + names_[transport]};
        }
        return handled.get() - start;
    }

    Figures finish(Figures figures) {
        worker_.stop();
        running_.get();
        return tally_.report(std::move(figures));
    }

private:
    messenger::Bus bus_;
    std::vector<std::string> names_;
    std::string text_;
    std::vector<std::promise<Clock::time_point>> handled_;
    Tally tally_;
    messenger::Worker worker_;
    std::future<void> running_;
};

Figures idle(const Job& job) {
    ProbedWorker worker{job};
    // These show that every transport is connected and consuming before the rest begins.
    for (std::size_t number = 0; number < job.count; ++number) {
        worker.probe(number, number % worker.transports());
    }
    const Meter meter;
    std::this_thread::sleep_for(std::chrono::milliseconds(job.pause_ms));
    return worker.finish(meter.stop());
}

Figures pick_up(const Job& job) {
    ProbedWorker worker{job};
    std::vector<Clock::duration> samples;
    const Meter meter;
    for (std::size_t number = 0; number < job.count; ++number) {
        std::this_thread::sleep_for(std::chrono::milliseconds(job.pause_ms));
        const Clock::duration latency = worker.probe(number, number % job.queues);
        if (number >= job.queues) { // each transport's first message has to connect
            samples.push_back(latency);
        }
    }
    return worker.finish(with_latencies(meter.stop(), std::move(samples)));
}

} // namespace
} // namespace bench

int main(int argc, char** argv) {
    using namespace bench;
    return run_role(argc, argv, {{"consume", work}, {"idle", idle}, {"pick-up", pick_up}});
}
