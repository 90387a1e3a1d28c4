#include "fixture.hpp"

#include <sys/stat.h>

#include <filesystem>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

/// A store of the program's own, which a test can hold up or break.
class ControlledStore final : public BlobStore {
public:
    explicit ControlledStore(std::shared_ptr<BlobStore> inner) : inner_{std::move(inner)} {}

    void put(const std::string& key, std::string_view bytes, const std::stop_token& stop) override {
        enter(puts, stop);
        inner_->put(key, bytes, stop);
    }
    std::optional<std::string> get(const std::string& key, std::size_t limit, const std::stop_token& stop) override {
        enter(gets, stop);
        return inner_->get(key, limit, stop);
    }
    void list(const std::function<void(const BlobInfo&)>& visit, const std::stop_token& stop) override {
        inner_->list(visit, stop);
    }
    void remove(const std::string& key, const std::stop_token& stop) override { inner_->remove(key, stop); }

    std::atomic<bool> held{false};
    std::atomic<int> failures{0};
    std::atomic<int> puts{0};
    std::atomic<int> gets{0};

private:
    void enter(std::atomic<int>& calls, const std::stop_token& stop) {
        ++calls;
        if (!wait_until([&] { return !held || stop.stop_requested(); }) || stop.stop_requested() || failures-- > 0) {
            throw std::runtime_error{"out of order"};
        }
        failures = 0;
    }

    std::shared_ptr<BlobStore> inner_;
};

struct ControlledQueue : ClaimedQueue {
    [[nodiscard]] Options controlled(const std::string& query = {}) const {
        Options all = options(query);
        all.claim_check.store = control;
        return all;
    }

    std::shared_ptr<ControlledStore> control = std::make_shared<ControlledStore>(store());
};

} // namespace

TEST_CASE("a body above the threshold travels as a reference, and comes back whole") {
    ClaimedQueue queue;
    Transport transport{queue.options()};
    const std::string body(1000, 'a');
    transport.send(Envelope{body_of(100)});
    transport.send(Envelope{body, {{"tenant", "acme"}}, {.content_type = "image/png"}});

    CHECK(queue.peer.get(queue.name).body == body_of(100));
    const PeerMessage wire = queue.peer.get(queue.name);
    CHECK(wire.body.empty());
    CHECK(wire.headers.integer("X-Consoomer-Claim-Size") == 1000);
    CHECK(wire.headers.text("X-Consoomer-Claim-Sha256") ==
          "41edece42d63e8d9bf515a9ba6932e1c20cbc9f5a5d134645adb5db1b9737ea3");
    const std::string key{wire.headers.text(claim_key).value_or("")};
    CHECK(read_file(queue.directory + '/' + key) == body);

    queue.peer.publish("", queue.name, wire);
    const Envelope received = next_of(transport);
    CHECK(received.body() == body);
    CHECK(received.headers() == Headers{{"tenant", "acme"}});
    CHECK(received.properties().content_type == "image/png");
    CHECK(transport.ack(received));
    transport.close();
    CHECK(queue.keys() == std::vector{key});
    CHECK(queue.peer.message_count(queue.name) == 0);
}

TEST_CASE("sends that do not wait keep their order while a body is being stored") {
    ControlledQueue queue;
    Transport transport{queue.controlled("&batch_size=4")};
    queue.control->held = true;
    std::vector<std::string> sent;
    for (std::size_t index = 0; index < 30; ++index) {
        sent.push_back(body_of(index % 3 == 0 ? 5000 : 10, index));
        static_cast<void>(transport.send_async(Envelope{sent.back()}));
    }
    REQUIRE(wait_until([&] { return queue.control->puts == 1; }));
    CHECK(transport.message_count() == 0); // which also shows that the I/O thread is free
    queue.control->held = false;
    transport.flush();

    std::vector<std::string> received;
    transport.consume([&](const Envelope& envelope) {
        received.push_back(envelope.body());
        if (received.size() == sent.size()) {
            transport.stop_consuming();
        }
    });
    CHECK(received == sent);
}

TEST_CASE("the calls that never wait do not wait for the store") {
    ControlledQueue queue;
    Transport transport{queue.controlled()};
    std::promise<std::exception_ptr> sent;
    queue.control->held = true;
    REQUIRE(transport.try_send(Envelope{body_of(500)},
                               [&sent](const std::exception_ptr& failure) { sent.set_value(failure); }));
    REQUIRE(wait_until([&] { return queue.control->puts == 1; }));
    queue.control->held = false;
    CHECK_FALSE(sent.get_future().get());

    queue.control->held = true;
    queue.control->failures = 1;
    REQUIRE(wait_until([&] { return transport.try_get().empty() && queue.control->gets == 1; }));
    const auto notices = std::make_shared<std::atomic<int>>(0);
    transport.notify_when_message([notices] { ++*notices; });
    queue.control->held = false;
    REQUIRE(wait_until([&] { return *notices == 1; }));
    std::vector<Envelope> batch;
    int failures = 0;
    REQUIRE(wait_until([&] {
        try {
            batch = transport.try_get();
        } catch (const StoreError&) {
            ++failures;
        }
        return !batch.empty();
    }));
    CHECK(failures == 1);
    CHECK(batch.front().body() == body_of(500));
}

TEST_CASE("a body is loaded only when its turn comes, and no wait for the store is endless") {
    ControlledQueue queue;
    Transport transport{queue.controlled()};
    for (std::size_t index = 0; index < 3; ++index) {
        transport.send(Envelope{body_of(500, index)});
    }
    transport.ack(next_of(transport));
    CHECK(holds_for([&] { return queue.control->gets == 1; }, 100ms));

    queue.control->held = true;
    CHECK(wait_until([&] { return transport.get(10ms).empty() && queue.control->gets == 2; }));
    std::stop_source stop;
    auto blocked = std::async(std::launch::async, [&] { transport.send(Envelope{body_of(500)}, stop.get_token()); });
    REQUIRE(wait_until([&] { return queue.control->puts == 4; }));
    transport.send(Envelope{"small"});
    stop.request_stop();
    CHECK_THROWS_AS(blocked.get(), Cancelled);
    transport.close();
    CHECK(wait_until([&] { return queue.peer.message_count(queue.name) == 3; }));
}

TEST_CASE("a failed store fails the send, and the retry options apply") {
    ControlledQueue queue;
    Transport once{queue.controlled()};
    once.setup();
    queue.control->failures = 2;
    const auto error = thrown_by<StoreError>([&] { once.send(Envelope{body_of(500)}); });
    CHECK(error.retryable());
    CHECK_FALSE(error.may_have_arrived());
    const Confirmation large = once.send_async(Envelope{body_of(500)});
    const Confirmation small = once.send_async(Envelope{"small"});
    CHECK_THROWS_AS(large.wait(), StoreError);
    small.wait();
    CHECK(queue.peer.drain_bodies(queue.name) == std::vector<std::string>{"small"});

    Transport retrying{queue.controlled("&retry=1&retry_delay=1000")};
    queue.control->failures = 5;
    CHECK_THROWS_AS(retrying.send_async(Envelope{body_of(500)}).wait(), RetryExhausted);
    retrying.send(Envelope{body_of(500)});
    CHECK(next_of(retrying).body() == body_of(500));
}

TEST_CASE("a directory that has gone is an outage, which loses nothing") {
    ClaimedQueue queue;
    Transport transport{queue.options()};
    transport.send(Envelope{body_of(500)});
    transport.send(Envelope{"after"});
    std::filesystem::rename(queue.directory, queue.directory + ".away");

    CHECK(thrown_by<StoreError>([&] { transport.send(Envelope{body_of(500)}); }).retryable());
    CHECK(thrown_by<StoreError>([&] { static_cast<void>(transport.get(patience)); }).retryable());
    CHECK_THROWS_AS(transport.get(0ms), StoreError);

    std::vector<std::string> received;
    const std::jthread mend{[&] {
        static_cast<void>(wait_until([&] { return queue.log.contains("will keep trying"); }));
        std::filesystem::rename(queue.directory + ".away", queue.directory);
    }};
    transport.consume([&](const Envelope& envelope) {
        received.push_back(envelope.body());
        if (received.size() == 2) {
            transport.stop_consuming();
        }
    });
    CHECK(received == std::vector<std::string>{body_of(500), "after"});
    CHECK(transport.metrics().poisoned == 0);
}

TEST_CASE("a message whose body cannot be had is rejected, and the next one flows") {
    ClaimedQueue queue;
    const std::string dead = queue.peer.temporary_name("dead");
    queue.peer.declare_queue(dead);
    Transport transport{queue.options("&max_body_bytes=1000&queue_arguments[x-dead-letter-exchange]="
                                      "&queue_arguments[x-dead-letter-routing-key]=" +
                                      dead)};
    CHECK_THROWS_AS(transport.send(Envelope{body_of(1001)}), InvalidArgument);
    transport.send(Envelope{body_of(500)});
    const PeerMessage wire = queue.peer.get(queue.name);
    const std::string outside = queue.folder.write("outside", body_of(500));
    queue.folder.write("bodies/altered", body_of(500, 1));
    queue.folder.write("bodies/grown", body_of(501));
    queue.folder.write("bodies/cut", body_of(499));
    std::filesystem::create_directory(queue.directory + "/folder");
#ifndef _WIN32 // there these two are missing
    std::filesystem::create_symlink(outside, queue.directory + "/link");
    REQUIRE(mkfifo((queue.directory + "/pipe").c_str(), 0600) == 0);
#endif

    std::size_t bad = 0;
    const auto publish_with = [&](const std::string& header, Field value) {
        PeerMessage changed = wire;
        changed.headers.set(header, std::move(value));
        queue.peer.publish("", queue.name, changed);
        ++bad;
    };
    for (const char* key : {"missing", "link", "folder", "pipe", "altered", "grown", "cut", "../outside", "..", ""}) {
        publish_with(claim_key, key);
    }
    publish_with(claim_key, outside);
    publish_with(claim_key, 7);
    publish_with("X-Consoomer-Claim-Size", -1);
    publish_with("X-Consoomer-Claim-Size", 1001);
    publish_with("X-Consoomer-Claim-Sha256", "abc");
    publish_with("X-Consoomer-Claim-Size", "500"); // as a client sends it on that knows only text
    --bad;

    CHECK(next_of(transport).body() == body_of(500));
    CHECK(wait_until([&] { return queue.peer.message_count(dead) == bad; }));
    CHECK(transport.metrics().poisoned == bad);
    CHECK(wait_until([&] { return queue.log.count("rejected message") == bad; }));
    CHECK(queue.log.count("is missing; it has been deleted") == 4);
    CHECK(queue.log.count("has been altered") == 3);
    CHECK(queue.log.count("malformed") == 7);
    CHECK(queue.log.count("above max_body_bytes=1000") == 1);
}

TEST_CASE("a received message is sent on by reference only to the same store, and only unchanged") {
    ClaimedQueue queue;
    Transport transport{queue.options()};
    transport.send(Envelope{body_of(500)});
    const Envelope received = next_of(transport);

    transport.send(received.with_header("attempt", 2));
    transport.send_async(received).wait();
    CHECK(queue.keys().size() == 1);
    transport.send(received.with_body(body_of(500, 1)));
    CHECK(queue.keys().size() == 2);
    for (const std::size_t seed : {0U, 0U, 1U}) {
        const Envelope again = next_of(transport);
        CHECK(again.body() == body_of(500, seed));
        transport.ack(again);
    }

    ClaimedQueue other;
    Transport{other.options()}.send(received);
    CHECK(other.keys().size() == 1);
    other.peer.purge(other.name);
    Transport{other.plain_dsn()}.send(received);
    CHECK(other.peer.get(other.name).body == body_of(500));
}

TEST_CASE("a transport without a store warns, and passes a reference on") {
    ClaimedQueue queue;
    Transport{queue.options()}.send(Envelope{body_of(500)});
    Transport plain{parse_dsn(queue.plain_dsn(), {.logger = queue.log.logger()})};
    const Envelope reference = next_of(plain);
    CHECK(has_claim_check(reference));
    CHECK(wait_until([&] { return queue.log.contains("set the option claim_check"); }));
    CHECK(load_body(reference, *queue.store()).body() == body_of(500));
    CHECK_THROWS_AS(load_body(reference, *queue.store(), 499), DecodeError);
    plain.send(reference);
    plain.ack(reference);
    plain.close();
    Transport receiver{queue.options()};
    CHECK(next_of(receiver).body() == body_of(500));
}

TEST_CASE("a stream's message has its body again after a requeue") {
    ClaimedQueue queue;
    Transport transport{queue.options("&queue_type=stream&stream_offset=first")};
    transport.send(Envelope{body_of(500)});
    transport.send(Envelope{body_of(500, 1)});
    transport.requeue(next_of(transport));
    for (const std::size_t seed : {0U, 1U}) {
        const Envelope received = next_of(transport);
        CHECK(received.body() == body_of(500, seed));
        transport.ack(received);
    }
}

TEST_CASE("requests and replies can be large") {
    ClaimedQueue queue;
    Transport server{queue.options()};
    Transport client{queue.options()};
    const PendingReply pending = client.request_async(Envelope{body_of(500)}, patience);
    const Envelope request = next_of(server);
    server.reply(request, Envelope{request.body() + "!"});
    CHECK(pending.wait().body() == body_of(500) + "!");
    CHECK(queue.keys().size() == 2);

    Transport plain{queue.plain_dsn()};
    const PendingReply unreadable = plain.request_async(Envelope{"small"}, patience);
    server.reply(next_of(server), Envelope{body_of(500)});
    CHECK_THROWS_AS(unreadable.wait(), UnreadableReply);
}

TEST_CASE("an unroutable message with a stored body is reported with that body") {
    ClaimedQueue queue;
    std::promise<std::string> reported;
    Options options = queue.options();
    options.events.send_failed = [&](const Envelope& envelope, const auto& /*error*/) {
        reported.set_value(envelope.body());
    };
    Transport transport{options};
    const Envelope lost = Envelope{body_of(500), {}, {.message_id = "1"}}.with(AmqpStamp{.routing_key = "nowhere"});
    CHECK_THROWS_AS(transport.send(lost), Unroutable);
    static_cast<void>(transport.send_async(lost));
    CHECK_THROWS_AS(transport.flush(), Unroutable);
    CHECK(reported.get_future().get() == body_of(500));
}

TEST_CASE("pruning deletes old bodies, and nothing else") {
    ClaimedQueue queue;
    Transport transport{queue.options()};
    transport.send(Envelope{body_of(500)});
    const std::string old = queue.keys().front();
    queue.folder.write("bodies/" + old + ".draft", "cut");
    queue.folder.write("bodies/claim-form.pdf", "mine");
    for (const std::string& key : queue.keys()) {
        std::filesystem::last_write_time(queue.directory + '/' + key, std::chrono::file_clock::now() - 2h);
    }
    transport.send(Envelope{body_of(600)});

    const auto before = std::chrono::system_clock::now() - 1h;
    CHECK(count_bodies(*queue.store(), before).bytes == 503);
    CHECK(prune_bodies(*queue.store(), before).objects == 2);
    CHECK(queue.keys().size() == 2);
    CHECK(read_file(queue.directory + "/claim-form.pdf") == "mine");
    CHECK(next_of(transport).body() == body_of(600));
}

TEST_CASE("a wrong claim_check is refused with the DSN") {
    const auto refusal = [](const std::string& url) -> std::string {
        return thrown_by<InvalidArgument>(
                   [&] { static_cast<void>(parse_dsn("amqp-consoomer://h//x?claim_check=" + url)); })
            .what();
    };
    CHECK_THAT(refusal("/var/bodies"), ContainsSubstring("file:///directory or s3://bucket/prefix"));
    CHECK_THAT(refusal("file://bodies"), ContainsSubstring("three slashes"));
    CHECK_THAT(refusal("s3://"), ContainsSubstring("bucket's name"));
    CHECK_THAT(refusal("s3://bucket/a/../b"), ContainsSubstring("'..'"));
    CHECK_THAT(refusal("s3://id:hunter2%40bucket"),
               ContainsSubstring("AWS_ACCESS_KEY_ID") && !ContainsSubstring("hunter2"));
    const Options options = parse_symfony_dsn("amqp://h/%2f/x?claim_check=S3://bucket/a%20b/&claim_check_above=0");
    CHECK(options.claim_check.url == "S3://bucket/a b/");
    CHECK(options.claim_check.above == 0);
}
