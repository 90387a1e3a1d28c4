// The producer and the consumer again, as coroutines on one thread and `AsyncTransport`.

#include "input_watch.hpp"
#include "producing.hpp"

#include <consoomer/asio.hpp>

#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>

#include <deque>

namespace {

using namespace consoomer;
using asio::use_awaitable;

struct Client {
    AsyncTransport transport;
    soak::Ledger ledger;
    std::stop_token stop;

    asio::awaitable<void> pause(Duration length) const {
        asio::steady_timer timer{transport.get_executor(), length};
        co_await timer.async_wait(use_awaitable);
    }

    /// It sends again by itself. Time lost to a fault is not made up.
    asio::awaitable<void> produce(std::uint64_t number, std::int64_t rate) {
        std::deque<soak::Message> unsent;
        std::size_t open = 0;
        std::string last_error;
        const auto on_outcome = [&](const soak::Message& message, const std::exception_ptr& failure) {
            --open;
            try {
                failure ? std::rethrow_exception(failure) : ledger.record(message.number, message.due);
            } catch (const Error& error) {
                soak::tolerate(error, last_error);
                unsent.push_back(message);
            }
        };
        co_await transport.async_setup(use_awaitable);
        while (!stop.stop_requested() || open > 0 || !unsent.empty()) {
            while (!stop.stop_requested() && unsent.size() < soak::burst(rate) && open < 2000) {
                unsent.push_back(soak::make_message(number++));
            }
            for (; !unsent.empty(); unsent.pop_front(), ++open) {
                const soak::Message& message = unsent.front();
                transport.async_send(message.envelope(), std::bind_front(on_outcome, message));
            }
            co_await pause(soak::tick);
        }
        co_await transport.async_close(use_awaitable);
    }

    asio::awaitable<void> consume(std::chrono::milliseconds handler_time, bool ack_first) {
        const auto handle = [&](const Envelope& envelope) -> asio::awaitable<void> {
            if (ack_first) {
                transport.ack(envelope);
            }
            co_await pause(handler_time);
            ledger.record(soak::number_of(envelope.body()));
        };
        const std::function<void()> end = [this] { transport.async_stop_consuming(asio::detached); };
        const std::stop_callback at_end_of_input{stop, end};
        co_await transport.async_consume(handle, {.concurrency = 20}, use_awaitable);
        co_await transport.async_close(use_awaitable);
    }
};

} // namespace

int main(int argc, char** argv) try {
    if (argc != 6) {
        fmt::print(stderr,
                   "usage: soak_async DSN LEDGER producer|consumer, and the last two arguments of that program\n");
        return 2;
    }
    asio::io_context io;
    Client client{AsyncTransport{io.get_executor(), argv[1]}, soak::Ledger{argv[2]},
                  soak::stop_at_end_of_input().get_token()};
    asio::co_spawn(
        io,
        std::string_view{argv[3]} == "producer"
            ? client.produce(std::stoull(argv[4]), std::stoll(argv[5]))
            : client.consume(std::chrono::milliseconds{std::stoi(argv[4])}, std::string_view{argv[5]} == "ack-first"),
        [](const std::exception_ptr& failure) {
            if (failure) {
                std::rethrow_exception(failure);
            }
        });
    io.run();
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
