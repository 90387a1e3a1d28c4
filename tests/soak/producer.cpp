// Sends numbered messages until its input ends, and records each one that the library reports as confirmed.

#include "input_watch.hpp"
#include "ledger.hpp"
#include "producing.hpp"

#include <consoomer/consoomer.hpp>

#include <deque>
#include <thread>
#include <utility>

namespace {

using namespace consoomer;
using soak::make_message;
using soak::Message;
using soak::tick;

class Producer {
public:
    Producer(const std::string& dsn, const std::string& ledger) : transport_{dsn}, ledger_{ledger} {}

    /// Time lost to a fault is not made up, so `rate` also bounds the backlog that consumers meet.
    void run(std::uint64_t number, std::int64_t rate, const std::stop_token& stop) {
        transport_.setup();
        while (!stop.stop_requested() || !in_flight_.empty() || !unsent_.empty()) {
            const auto next_tick = Clock::now() + tick;
            while (!stop.stop_requested() && unsent_.size() < soak::burst(rate)) {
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
                in_flight_.emplace_back(message, transport_.send_async(message.envelope()));
            }
        } catch (const Error& error) {
            soak::tolerate(error, last_error_);
        }
    }

    void collect_outcomes() {
        for (; !in_flight_.empty() && in_flight_.front().second.ready(); in_flight_.pop_front()) {
            const auto& [message, confirmation] = in_flight_.front();
            try {
                confirmation.wait();
                ledger_.record(message.number, message.due);
            } catch (const Error& error) {
                soak::tolerate(error, last_error_);
                unsent_.push_back(message);
            }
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
