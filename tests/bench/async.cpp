// AsyncTransport on one thread: its rates, and how long it ever keeps a timer waiting.
#include "client_options.hpp"
#include "meter.hpp"

#include <consoomer/asio.hpp>

#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <thread>

namespace bench {
namespace {

using consoomer::AsyncTransport;
using consoomer::Callback;
using consoomer::Envelope;
using namespace std::chrono_literals;

void throw_failure(const std::exception_ptr& failure) {
    if (failure) {
        std::rethrow_exception(failure);
    }
}

consoomer::Options consumer_options(const Job& job) {
    consoomer::Options options = client_options(job, 0);
    options.topology.queue = job.queue(0);
    return options;
}

/// Keeps a window of sends open.
Figures publish(const Job& job) {
    asio::io_context io{1};
    AsyncTransport transport{io.get_executor(), client_options(job, 0)};
    transport.transport().connect();
    std::size_t next = 0;
    std::function<void()> send_next;
    const Callback on_confirm = [&send_next](const std::exception_ptr& failure) {
        throw_failure(failure);
        send_next();
    };
    send_next = [&] {
        if (next < job.count) {
            transport.async_send(make_envelope(job, next++), on_confirm);
        }
    };
    const Meter meter;
    for (std::size_t open = 0; open < job.window; ++open) {
        send_next();
    }
    io.run();
    return meter.stop();
}

/// With `threads` coroutines, or in batches.
Figures consume(const Job& job) {
    asio::io_context io{1};
    AsyncTransport transport{io.get_executor(), consumer_options(job)};
    transport.transport().connect();
    Tally tally;
    const Callback checked = throw_failure;
    const auto handle = [&](const Envelope& envelope) -> asio::awaitable<void> {
        tally.add(envelope.body());
        if (tally.messages == job.count) {
            transport.async_stop_consuming(checked);
        }
        co_return;
    };
    const auto drain = [&]() -> asio::awaitable<void> {
        while (tally.messages < job.count) {
            for (const Envelope& envelope : co_await transport.async_get(30s, asio::use_awaitable)) {
                tally.add(envelope.body());
                transport.ack(envelope);
            }
        }
    };
    const Meter meter;
    if (job.batch > 1) {
        asio::co_spawn(io, drain(), checked);
    } else {
        transport.async_consume(handle, {.concurrency = job.threads}, checked);
    }
    io.run();
    transport.transport().close();
    return tally.report(meter.stop());
}

/// Runs a 1 ms timer until standard input ends, while the driver inflicts a fault. Each tick begins `batch` sends,
/// unless twice the window is open. With no batch, the loop has nothing but the timer.
Figures tick(const Job& job) {
    asio::io_context io{1};
    consoomer::Options options = consumer_options(job);
    options.connection.connect_timeout = options.connection.write_timeout = 500ms;
    options.publish.confirm_timeout = 500ms;
    options.consume.batch_size = 1;
    AsyncTransport transport{io.get_executor(), std::move(options)};
    std::size_t open = 0;
    double failed = 0;
    const Callback on_outcome = [&](const std::exception_ptr& failure) {
        --open;
        failed += failure ? 1 : 0;
    };
    const auto ignore = [](const Envelope&) -> asio::awaitable<void> { co_return; };
    if (job.batch > 0) {
        transport.async_consume(ignore, {.concurrency = job.threads}, Callback{throw_failure});
    }
    std::vector<Clock::duration> gaps;
    const auto run_timer = [&]() -> asio::awaitable<void> {
        asio::steady_timer timer{io};
        for (Clock::time_point last = Clock::now();;) {
            timer.expires_after(1ms);
            for (std::size_t begun = 0; begun < job.batch && open < 2 * job.window; ++begun, ++open) {
                transport.async_send(make_envelope(job, 0), on_outcome);
            }
            co_await timer.async_wait(asio::use_awaitable);
            const Clock::time_point now = Clock::now();
            gaps.push_back(now - std::exchange(last, now));
            if (gaps.size() == 1) {
                std::cout << "ticking\n" << std::flush;
            }
        }
    };
    asio::co_spawn(io, run_timer(), Callback{throw_failure});
    const std::jthread input{[&io] {
        for (char byte = 0; ::read(STDIN_FILENO, &byte, 1) > 0;) {
        }
        io.stop();
    }};
    const Meter meter;
    io.run();
    Figures figures = with_latencies(meter.stop(), gaps);
    figures["longest_us"] = std::chrono::duration<double, std::micro>{std::ranges::max(gaps)}.count();
    figures["failed_sends"] = failed;
    return figures;
}

} // namespace
} // namespace bench

int main(int argc, char** argv) {
    using namespace bench;
    return run_role(argc, argv, {{"consume", consume}, {"publish", publish}, {"tick", tick}});
}
