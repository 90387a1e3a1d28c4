// Sends numbered messages until its input ends, and records each one that the library reports as confirmed.

#include "input_watch.hpp"
#include "ledger.hpp"

#include <consoomer/consoomer.hpp>

#include <algorithm>
#include <array>
#include <deque>
#include <thread>
#include <utility>

namespace {

using namespace consoomer;
using namespace std::chrono_literals;

constexpr std::uint64_t delay_every = 50;
constexpr std::array delays{300ms, 1000ms, 3000ms};
constexpr auto tick = 20ms;

struct Message {
    std::uint64_t number = 0;
    std::chrono::milliseconds delay{0};
    /// Counted from before the first attempt, since any attempt may be the one that arrives.
    std::int64_t due = 0;
};

Message make_message(std::uint64_t number) {
    if (number % delay_every != 0) {
        return {.number = number};
    }
    const auto delay = delays.at(number / delay_every % delays.size());
    return {.number = number, .delay = delay, .due = soak::now() + Duration{delay}.count()};
}

class Producer {
public:
    Producer(const std::string& dsn, const std::string& ledger) : transport_{dsn}, ledger_{ledger} {}

    /// Time lost to a fault is not made up, so `rate` also bounds the backlog that consumers meet.
    void run(std::uint64_t number, std::int64_t rate, const std::stop_token& stop) {
        transport_.setup();
        const std::int64_t burst = std::max<std::int64_t>(1, rate * tick / 1s);
        while (!stop.stop_requested() || !in_flight_.empty() || !unsent_.empty()) {
            const auto next_tick = Clock::now() + tick;
            while (!stop.stop_requested() && std::cmp_less(unsent_.size(), burst)) {
                unsent_.push_back(make_message(number++));
            }
            send_unsent();
            std::this_thread::sleep_until(next_tick);
            collect_outcomes();
        }
        transport_.close();
    }

private:
    void send_unsent() {
        try {
            for (; !unsent_.empty(); unsent_.pop_front()) {
                const Message& message = unsent_.front();
                const Envelope envelope = Envelope{soak::body_of(message.number)}.with(DelayStamp{message.delay});
                in_flight_.emplace_back(message, transport_.send_async(envelope));
            }
        } catch (const Error& error) {
            tolerate(error);
        }
    }

    void collect_outcomes() {
        for (; !in_flight_.empty() && in_flight_.front().second.ready(); in_flight_.pop_front()) {
            const auto& [message, confirmation] = in_flight_.front();
            try {
                confirmation.wait();
                ledger_.record(message.number, message.due);
            } catch (const Error& error) {
                tolerate(error);
                unsent_.push_back(message);
            }
        }
    }

    /// Every fault of the soak passes, so an error that calls itself permanent is wrong and ends the program.
    void tolerate(const Error& error) {
        if (!error.retryable()) {
            throw std::runtime_error{fmt::format("a permanent error: {}", error.what())};
        }
        if (std::exchange(last_error_, error.what()) != error.what()) {
            fmt::print(stderr, "will send again: {}\n", error.what());
        }
    }

    Transport transport_;
    soak::Ledger ledger_;
    std::deque<Message> unsent_;
    std::deque<std::pair<Message, Confirmation>> in_flight_;
    std::string last_error_;
};

} // namespace

int main(int argc, char** argv) try {
    if (argc != 5) {
        fmt::print(stderr, "usage: soak_producer DSN LEDGER FIRST_NUMBER MESSAGES_PER_SECOND\n");
        return 2;
    }
    Producer{argv[1], argv[2]}.run(std::stoull(argv[3]), std::stoll(argv[4]), soak::stop_at_end_of_input().get_token());
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
