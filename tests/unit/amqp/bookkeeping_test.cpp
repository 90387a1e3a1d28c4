#include "support/catch.hpp"

#include <consoomer/detail/consume/ack_ledger.hpp>
#include <consoomer/detail/consume/queue_rotation.hpp>
#include <consoomer/detail/consume/read_pacer.hpp>
#include <consoomer/detail/consume/stream_cursor.hpp>
#include <consoomer/detail/publish/message_ids.hpp>
#include <consoomer/detail/topology/recent_names.hpp>

using namespace consoomer;
using namespace consoomer::detail;

namespace {

std::vector<Settlement> frames_of(AckLedger& ledger) {
    std::vector<Settlement> frames;
    ledger.take(frames);
    return frames;
}

/// Reads that follow each other at a fixed gap, from queues that deliver in turn.
struct PacedReads {
    /// How many of them were followed by a pause.
    int pauses(int reads, int messages, int gap_us) {
        int count = 0;
        for (int read = 0; read < reads; ++read) {
            now += std::chrono::microseconds{gap_us};
            for (int message = 0; message < messages; ++message) {
                pacer.delivered(delivered++ % busy_queues, prefetch);
            }
            pacer.end_read(now);
            if (const auto ends = pacer.take_pause()) {
                CHECK(*ends == now + ReadPacer::pause);
                CHECK_FALSE(pacer.take_pause());
                ++count;
            }
        }
        return count;
    }

    std::size_t prefetch = 100;
    std::size_t busy_queues = 1;
    std::size_t delivered = 0;
    ReadPacer pacer{10};
    Clock::time_point now{std::chrono::hours{1}};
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

TEST_CASE("a stream goes on at its first unsettled offset, or else at the last, which is only compared") {
    StreamCursor cursor{StreamPosition::first};
    CHECK(cursor.position().text() == "first");
    for (std::uint64_t tag = 1; tag <= 4; ++tag) {
        cursor.delivered(tag, {.offset = tag + 4});
    }
    cursor.settled(1);
    cursor.settled(3);
    CHECK(cursor.position().integer() == 8);
    CHECK(cursor.anchor()->done);
    cursor.given_back(4);
    CHECK(cursor.position().integer() == 8);
    CHECK_FALSE(cursor.anchor()->done);
    cursor.rewind();
    CHECK(cursor.position().integer() == 6);
    cursor.restart();
    CHECK(cursor.position().text() == "first");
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

TEST_CASE_METHOD(PacedReads,
                 "reading pauses while a broker works off a backlog, and looks now and then if it still does") {
    CHECK(pauses(4, 4, 100) == 0);
    CHECK(pauses(28, 4, 100) > 20);
    CHECK(pauses(2, 4, 100) == 0);
    CHECK(pauses(30, 4, 100) == 30);
}

TEST_CASE_METHOD(PacedReads, "one small read ends the pauses") {
    REQUIRE(pauses(20, 4, 100) > 0);
    CHECK(pauses(1, 2, 100) == 0);
    CHECK(pauses(2, 4, 100) == 0);
}

TEST_CASE_METHOD(PacedReads, "reading never pauses where that would only cost time") {
    SECTION("single messages, however fast") {
        CHECK(pauses(1000, 1, 10) == 0);
    }
    SECTION("several at a time, but slowly") {
        CHECK(pauses(1000, 10, 1000) == 0);
    }
    SECTION("short bursts") {
        for (int burst = 0; burst < 100; ++burst) {
            now += std::chrono::milliseconds{1};
            CHECK(pauses(4, 4, 10) == 0);
        }
    }
    SECTION("a prefetch that the broker would use up meanwhile") {
        prefetch = 63;
        CHECK(pauses(1000, 4, 100) == 0);
    }
    SECTION("reads that bring half the prefetch") {
        CHECK(pauses(1000, 50, 100) == 0);
    }
    SECTION("reads that are large already") {
        prefetch = 1000;
        CHECK(pauses(1000, 64, 100) == 0);
    }
}

TEST_CASE_METHOD(PacedReads, "only the prefetch of the queues that deliver counts towards a pause") {
    prefetch = 10;
    CHECK(pauses(100, 4, 100) == 0);
    busy_queues = 10;
    CHECK(pauses(100, 4, 100) > 80);
}

TEST_CASE_METHOD(PacedReads, "pauses are suspended on a system that keeps oversleeping") {
    const auto oversleep = [this](int times) {
        for (int i = 0; i < times; ++i) {
            pacer.woke(now - std::chrono::milliseconds{15}, now);
        }
    };
    oversleep(4);
    pacer.woke(now, now);
    oversleep(4);
    CHECK(pauses(100, 4, 100) > 0);
    oversleep(1);
    CHECK(pauses(100, 4, 100) == 0);
    now += std::chrono::seconds{5};
    CHECK(pauses(100, 4, 100) > 0);
}
