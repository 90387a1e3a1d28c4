// Our side of the benchmark, written as a service would be: through the public API alone. It is also built
// against the last release, so it uses only what that has.
#include "client_options.hpp"
#include "job.hpp"
#include "latency_log.hpp"
#include "message.hpp"
#include "meter.hpp"
#include "threads.hpp"

#include <consoomer/consoomer.hpp>

#include <chrono>
#include <cstddef>
#include <stdexcept>
#include <stop_token>
#include <utility>
#include <vector>

namespace bench {
namespace {

using consoomer::Envelope;
using consoomer::Transport;

constexpr std::chrono::seconds patience{30};

Transport connected(consoomer::Options options) {
    Transport transport{std::move(options)};
    transport.connect();
    return transport;
}

/// One transport for all of the job's queues, or one for each.
std::vector<Transport> open_consumers(const Job& job) {
    std::vector<Transport> transports;
    transports.reserve(job.transports);
    for (std::size_t index = 0; index < job.transports; ++index) {
        consoomer::Options options = client_options(job, index);
        for (std::size_t queue = index; queue < job.queues; queue += job.transports) {
            options.topology.queues.push_back({.name = job.queue(queue)});
        }
        transports.push_back(connected(std::move(options)));
    }
    return transports;
}

std::vector<Envelope> next_batch(Transport& transport) {
    std::vector<Envelope> batch = transport.get(patience);
    if (batch.empty()) {
        throw std::runtime_error{"a message never arrived"};
    }
    return batch;
}

Tally drain_with_handler(Transport& transport, std::size_t count) {
    Tally tally;
    std::stop_source stop;
    transport.consume(
        [&](const Envelope& envelope) {
            tally.add(envelope.body());
            if (tally.messages == count) {
                stop.request_stop();
            }
        },
        stop.get_token());
    return tally;
}

Tally drain_in_batches(Transport& transport, std::size_t count) {
    Tally tally;
    while (tally.messages < count) {
        for (const Envelope& envelope : next_batch(transport)) {
            tally.add(envelope.body());
            transport.ack(envelope);
        }
    }
    return tally;
}

Figures consume(const Job& job) {
    std::vector<Transport> transports = open_consumers(job);
    std::vector<Tally> tallies(transports.size());
    const auto drain = job.batch > 1 ? drain_in_batches : drain_with_handler;
    const Meter meter;
    in_parallel(transports.size(), [&](std::size_t index) {
        tallies[index] = drain(transports[index], job.count / transports.size());
        transports[index].close();
    });
    Figures figures = meter.stop();
    Tally total;
    for (const Tally& tally : tallies) {
        total.merge(tally);
    }
    return total.report(std::move(figures));
}

Figures publish(const Job& job) {
    Transport transport = connected(client_options(job, 0));
    const Meter meter;
    for (std::size_t number = 0; number < job.count; ++number) {
        transport.send(make_envelope(job, number));
    }
    transport.flush();
    return meter.stop();
}

Figures send_and_wait(const Job& job) {
    consoomer::Options options = client_options(job, 0);
    options.publish.publisher_confirms = true;
    Transport transport = connected(std::move(options));
    const Meter meter;
    in_parallel(job.threads, [&](std::size_t first) {
        for (std::size_t number = first; number < job.count; number += job.threads) {
            transport.send(make_envelope(job, number));
        }
    });
    return meter.stop();
}

Figures latency(const Job& job) {
    Transport sender = connected(client_options(job, 0));
    std::vector<Transport> receivers = open_consumers(job);
    LatencyLog log{job};
    Tally tally;
    std::stop_source stop;
    const auto handle = [&](const Envelope& envelope) {
        log.handling(envelope.body());
        tally.add(envelope.body());
        if (tally.messages == job.count) {
            stop.request_stop();
        }
    };
    const Meter meter;
    in_parallel(2, [&](std::size_t side) {
        if (side == 0) {
            receivers.front().consume(handle, stop.get_token());
            receivers.front().close();
            return;
        }
        for (std::size_t number = 0; number < job.count; ++number) {
            log.sending(number);
            sender.send(make_envelope(job, number));
        }
        sender.flush();
    });
    return log.report(tally.report(meter.stop()));
}

Figures round_trip(const Job& job) {
    consoomer::Options options = client_options(job, 0);
    options.publish.delivery_mode = consoomer::DeliveryMode::transient;
    options.topology.queue = job.queue(0);
    Transport transport = connected(std::move(options));
    std::vector<Clock::duration> samples(job.count);
    Tally tally;
    const Meter meter;
    for (std::size_t number = 0; number < job.count; ++number) {
        const Clock::time_point start = Clock::now();
        transport.send(make_envelope(job, number));
        const std::vector<Envelope> batch = next_batch(transport);
        tally.add(batch.front().body());
        samples[number] = Clock::now() - start;
        transport.ack(batch.front());
    }
    Figures figures = tally.report(meter.stop());
    transport.close();
    return with_latencies(std::move(figures), std::move(samples));
}

} // namespace
} // namespace bench

int main(int argc, char** argv) {
    using namespace bench;
    return run_role(argc, argv,
                    {{"consume", consume},
                     {"publish", publish},
                     {"send-and-wait", send_and_wait},
                     {"latency", latency},
                     {"round-trip", round_trip}});
}
