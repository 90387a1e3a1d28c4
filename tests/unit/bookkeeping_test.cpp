#include "support/catch.hpp"
#include "support/random.hpp"

#include <consoomer/detail/ack_ledger.hpp>
#include <consoomer/detail/confirm_window.hpp>
#include <consoomer/detail/message_ids.hpp>
#include <consoomer/detail/queue_rotation.hpp>
#include <consoomer/detail/recent_names.hpp>
#include <consoomer/detail/stream_cursor.hpp>

#include <map>
#include <set>

using namespace consoomer;
using namespace consoomer::detail;
using consoomer::testing::Random;

namespace {

std::vector<Settlement> frames_of(AckLedger& ledger) {
    std::vector<Settlement> frames;
    ledger.take(frames);
    return frames;
}

/// Applies frames as RabbitMQ does, where naming a tag that is not unacked closes the channel.
struct BrokerModel {
    std::set<std::uint64_t> unacked;
    std::map<std::uint64_t, Verdict> outcomes;

    bool apply(const Settlement& frame) {
        const auto named = unacked.find(frame.tag);
        if (named == unacked.end()) {
            return false;
        }
        const auto end = std::next(named);
        for (auto tag = frame.multiple ? unacked.begin() : named; tag != end; tag = unacked.erase(tag)) {
            outcomes[*tag] = frame.verdict;
        }
        return true;
    }
};

} // namespace

TEST_CASE("one frame acks a settled prefix, and none reaches past an unsettled delivery") {
    AckLedger ledger{1};
    for (std::uint64_t tag = 1; tag <= 6; ++tag) {
        ledger.delivered(tag, 0);
    }
    ledger.decide(1, Verdict::ack);
    ledger.decide(2, Verdict::ack);
    ledger.decide(3, Verdict::reject);
    ledger.decide(5, Verdict::ack);
    CHECK(frames_of(ledger) ==
          std::vector<Settlement>{{3, Verdict::reject, false}, {2, Verdict::ack, true}, {5, Verdict::ack, false}});
    CHECK(ledger.at_broker(0) == 2);
    CHECK(frames_of(ledger).empty());
}

TEST_CASE("the ledger refuses a second verdict, an unknown tag, and the tags of a lost channel") {
    AckLedger ledger{1};
    ledger.delivered(1, 0);
    ledger.delivered(2, 0);
    CHECK(ledger.decide(1, Verdict::ack));
    CHECK_FALSE(ledger.decide(1, Verdict::reject));
    CHECK_FALSE(ledger.decide(3, Verdict::ack));
    ledger.clear();
    CHECK_FALSE(ledger.decide(2, Verdict::ack));
    CHECK(frames_of(ledger).empty());
}

TEST_CASE("whatever the order of verdicts, the broker does to each delivery what the program decided") {
    Random random;
    for (int round = 0; round < 200; ++round) {
        const auto queues = random.between<std::size_t>(1, 4);
        AckLedger ledger{queues};
        BrokerModel broker;
        std::map<std::uint64_t, Verdict> decided;
        std::vector<std::uint64_t> open;
        std::uint64_t last_tag = 0;
        for (int step = 0; step < 300; ++step) {
            if (open.empty() || random.chance(0.45)) {
                ledger.delivered(++last_tag, random.below(queues));
                broker.unacked.insert(last_tag);
                open.push_back(last_tag);
            } else if (random.chance(0.85)) {
                const auto which =
                    open.begin() + (random.chance(0.6) ? 0 : static_cast<long>(random.below(open.size())));
                decided[*which] =
                    random.chance(0.8) ? Verdict::ack : random.pick(std::array{Verdict::reject, Verdict::requeue});
                REQUIRE(ledger.decide(*which, decided[*which]));
                open.erase(which);
            } else {
                for (const Settlement& frame : frames_of(ledger)) {
                    REQUIRE(broker.apply(frame));
                }
                REQUIRE((broker.outcomes == decided));
                REQUIRE(ledger.undecided() == broker.unacked.size());
            }
        }
    }
}

TEST_CASE("confirms in any order, single or multiple, release each publish once") {
    Random random;
    for (int round = 0; round < 200; ++round) {
        ConfirmWindow<std::uint64_t> window;
        std::set<std::uint64_t> open;
        std::uint64_t last = 0;
        for (int step = 0; step < 400; ++step) {
            std::vector<std::uint64_t> released;
            std::vector<std::uint64_t> expected;
            const auto expect_if = [&](auto leaves) {
                std::copy_if(open.begin(), open.end(), std::back_inserter(expected), leaves);
                std::erase_if(open, leaves);
            };
            if (last == 0 || random.chance(0.55)) {
                window.push(++last);
                open.insert(last);
            } else if (random.chance(0.95)) {
                const auto number = random.between<std::uint64_t>(1, last + 1);
                const bool multiple = random.chance(0.1);
                window.settle(number, multiple, released);
                expect_if([&](std::uint64_t item) { return multiple ? item <= number : item == number; });
            } else if (random.chance(0.8)) {
                const auto overdue = [](std::uint64_t item) { return item % 3 == 0; };
                window.remove_if(overdue, released);
                expect_if(overdue);
            } else {
                window.reset(released);
                expect_if([](std::uint64_t) { return true; });
                last = 0;
            }
            REQUIRE(released == expected);
            REQUIRE(window.size() == open.size());
        }
    }
}

TEST_CASE("returns of equal messages go to different publishes, oldest first") {
    ConfirmWindow<std::pair<char, int>> window;
    window.push({'a', 1});
    window.push({'b', 2});
    window.push({'a', 3});
    const auto is_a = [](const auto& item) { return item.first == 'a'; };
    CHECK(window.find_returned(is_a)->second == 1);
    CHECK(window.find_returned(is_a)->second == 3);
    CHECK(window.find_returned(is_a) == nullptr);
}

TEST_CASE("queues take turns, each in its own order") {
    QueueRotation<std::string> rotation{3};
    for (const char* item : {"a1", "a2", "a3"}) {
        rotation.push(0, item);
    }
    rotation.push(2, "c1");
    rotation.push_front(0, "a0");
    std::string order;
    while (!rotation.empty()) {
        order += rotation.pop();
    }
    CHECK(order == "a0c1a1a2a3");
}

TEST_CASE("the prefetch is divided among the queues, at least 1 each") {
    CHECK(prefetch_share(10, 3, 0) == 4);
    CHECK(prefetch_share(10, 3, 1) == 3);
    CHECK(prefetch_share(10, 3, 2) == 3);
    CHECK(prefetch_share(1, 3, 2) == 1);
}

TEST_CASE("the least recently used name is forgotten first") {
    RecentNames<int> names{2};
    names.put("a", 1);
    names.put("b", 2);
    CHECK(*names.find("a") == 1);
    names.put("c", 3);
    CHECK(names.size() == 2);
    CHECK(names.find("b") == nullptr);
    CHECK(names.find("a") != nullptr);
}

TEST_CASE("a stream goes on from its first unsettled offset") {
    StreamCursor cursor{StreamPosition::first};
    CHECK(cursor.position().text() == "first");
    for (std::uint64_t offset = 5; offset <= 8; ++offset) {
        cursor.delivered(offset);
    }
    cursor.settled(5);
    cursor.settled(7);
    CHECK(cursor.position().integer() == 9);
    cursor.given_back(8);
    CHECK(cursor.position().integer() == 8);
    cursor.rewind();
    CHECK(cursor.position().integer() == 6);
}

TEST_CASE("a stream that has delivered nothing goes on from when it was first read") {
    StreamCursor next{StreamPosition::next};
    next.subscribed(Timestamp{1000});
    next.subscribed(Timestamp{2000});
    CHECK((next.position() == Field{Timestamp{1000}}));

    StreamCursor aged{std::chrono::seconds{60}};
    CHECK(aged.position().text() == "60s");
    aged.subscribed(Timestamp{1000});
    CHECK((aged.position() == Field{Timestamp{940}}));
}

TEST_CASE("message ids are version 4 UUIDs that count") {
    const MessageIds ids{0x0123456789abcdefU, 0xffff00000000fffeU};
    const auto text = [&ids](std::uint64_t number) {
        const MessageIds::Text id = ids.of(number);
        return std::string{id.begin(), id.end()};
    };
    CHECK(text(1) == "01234567-89ab-4def-bfff-00000000ffff");
    CHECK(text(2) == "01234567-89ab-4def-bfff-000000010000");
}
