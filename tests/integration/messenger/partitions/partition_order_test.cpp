#include "support/broker.hpp"
#include "support/catch.hpp"
#include "support/peer.hpp"
#include "support/process.hpp"
#include "support/random.hpp"

#include <consoomer/transport.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <memory>
#include <set>
#include <sstream>
#include <string>
#include <vector>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

constexpr std::size_t key_count = 100;
constexpr std::size_t partition_count = 8;

/// A line of partition_worker's journal.
struct Event {
    std::string worker{};
    std::string what{};
    std::string key{};
    /// The message's place among those of its key.
    std::size_t number = 0;
};

std::vector<Event> events_in(const std::string& journal) {
    std::vector<Event> events;
    std::istringstream lines{journal.substr(0, journal.rfind('\n') + 1)};
    for (Event event; lines >> event.worker >> event.what >> event.key >> event.number;) {
        events.push_back(event);
    }
    return events;
}

std::size_t messages_handled(const std::vector<Event>& events) {
    std::set<std::pair<std::string, std::size_t>> handled;
    for (const Event& event : events) {
        if (event.what == "ok") {
            handled.emplace(event.key, event.number);
        }
    }
    return handled.size();
}

/// Each time that a key ran twice at once, or a message began before all earlier ones of its key were handled. A
/// message may come again. The handlers of the worker `killed` end with its last line.
std::vector<std::string> violations_in(const std::vector<Event>& events, const std::string& killed) {
    struct KeyState {
        std::string running_on{};
        std::size_t handled = 0;
    };
    std::map<std::string, KeyState> keys;
    auto lines_before_death = std::ranges::count(events, killed, &Event::worker);
    std::vector<std::string> violations;
    for (const Event& event : events) {
        KeyState& key = keys[event.key];
        if (event.what == "begin") {
            if (!key.running_on.empty() && (key.running_on != killed || lines_before_death > 0)) {
                violations.push_back(fmt::format("{} overlaps on {} and {}", event.key, key.running_on, event.worker));
            }
            if (event.number > key.handled) {
                violations.push_back(fmt::format("{} began {} before {}", event.key, event.number, key.handled));
            }
        } else if (event.what == "ok") {
            key.handled = std::max(key.handled, event.number + 1);
        }
        key.running_on = event.what == "begin" ? event.worker : "";
        lines_before_death -= event.worker == killed ? 1 : 0;
    }
    return violations;
}

class PartitionedWorkers {
public:
    PartitionedWorkers() {
        producer_.setup();
        Random random;
        for (const char* name : {"a", "b", "c"}) {
            workers_[name] = std::make_unique<Process>(std::vector<std::string>{
                program("partition_worker"), dsn_, folder_.path(), name, std::to_string(random.below(1'000'000))});
        }
        for (const auto& [name, worker] : workers_) {
            REQUIRE(worker->wait_for_output("has connected"));
        }
    }
    PartitionedWorkers(const PartitionedWorkers&) = delete;
    PartitionedWorkers& operator=(const PartitionedWorkers&) = delete;
    ~PartitionedWorkers() {
        workers_.clear();
        CHECK_NOTHROW(delete_topology());
    }

    /// Sends ten more messages of each key. One in the middle has its worker get `signal`. Returns that worker's name
    /// once it has ended with `status`.
    std::string send_round_with(const std::string& signal, int status) {
        for (std::size_t step = 0; step < 10; ++step, ++sent_per_key_) {
            for (std::size_t key = 0; key < key_count; ++key) {
                const Headers headers = step == 4 && key == 0 ? Headers{{"signal", signal}} : Headers{};
                const Envelope envelope{std::to_string(sent_per_key_), headers};
                producer_.send(envelope.with(AmqpStamp{.routing_key = fmt::format("account.{}", key)}));
            }
        }
        producer_.flush();
        auto ended = workers_.end();
        REQUIRE(wait_until([&] {
            ended = std::ranges::find_if(workers_, [](const auto& worker) { return !worker.second->running(); });
            return ended != workers_.end();
        }));
        const ProcessResult result = ended->second->wait();
        INFO(result.err);
        REQUIRE(result.status == status);
        return workers_.extract(ended).key();
    }

    [[nodiscard]] std::vector<Event> events() const { return events_in(read_file(journal_)); }
    [[nodiscard]] std::size_t sent() const { return sent_per_key_ * key_count; }

private:
    void delete_topology() {
        for (std::size_t partition = 0; partition < partition_count; ++partition) {
            peer_.delete_queue(fmt::format("{}.{}", name_, partition));
        }
        peer_.delete_queue(name_ + ".failed");
        peer_.delete_exchange(name_ + ".partitions");
    }

    Peer peer_;
    std::string name_ = peer_.temporary_name("order");
    std::string dsn_ =
        shared_broker().dsn(name_, fmt::format("exchange_type=topic&binding_keys[]=account.*&queue={}&partitions={}",
                                               name_, partition_count));
    Transport producer_{dsn_};
    TempDir folder_;
    std::string journal_ = folder_.write("journal", "");
    std::map<std::string, std::unique_ptr<Process>> workers_;
    std::size_t sent_per_key_ = 0;
};

} // namespace

TEST_CASE("the check of the journal finds an overlap and a message that overtakes") {
    const auto count = [](const std::string& journal) { return violations_in(events_in(journal), "dead").size(); };

    CHECK(count("a begin k 0\na failed k 0\na begin k 0\na ok k 0\nb begin k 0\nb ok k 0\nb begin k 1\n") == 0);
    CHECK(count("a begin k 0\nb begin k 0\n") == 1);
    CHECK(count("a begin k 0\na failed k 0\na begin k 1\n") == 1);
    CHECK(count("dead begin k 0\nb begin k 0\n") == 0);
    CHECK(count("dead begin k 0\nb begin k 0\ndead begin j 0\n") == 1);
}

TEST_CASE("three processes on eight partitions keep each key in order, while one is stopped and one killed") {
    PartitionedWorkers workers;
    workers.send_round_with("TERM", 0);
    const std::string killed = workers.send_round_with("KILL", 128 + SIGKILL);
    CHECK(wait_until([&] { return messages_handled(workers.events()) == workers.sent(); }, 2min));

    const std::vector<Event> events = workers.events();
    CHECK(violations_in(events, killed) == std::vector<std::string>{});
    CHECK(std::ranges::count(events, "failed", &Event::what) > 0);
    for (const char* worker : {"a", "b", "c"}) {
        CHECK(std::ranges::count(events, worker, &Event::worker) > 0);
    }
}
