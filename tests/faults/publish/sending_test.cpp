#include "faults/traffic.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

namespace consoomer::testing {

namespace {

/// Declares the scene and leaves the publishing channel open and idle.
Transport connected_sender(Scene& scene, std::string_view query) {
    scene.declare();
    Transport transport = scene.transport(query);
    transport.send_async(Envelope{"warm-up"}).wait();
    scene.peer.purge(scene.name);
    return transport;
}

Envelope with_key(const std::string& key) {
    return Envelope{"same body"}.with(AmqpStamp{.routing_key = key});
}

/// Eleven sends that reach the broker together. The middle one makes it close the channel.
std::vector<Confirmation> send_bad_among_good(Scene& scene, Transport& transport) {
    std::vector<Confirmation> confirmations;
    scene.relay.stall(Direction::to_broker);
    for (const std::string& body : numbered(11)) {
        const Properties properties = body == "5" ? Properties{.user_id = "someone-else"} : Properties{};
        confirmations.push_back(transport.send_async(Envelope{body, {}, properties}));
    }
    scene.relay.resume();
    return confirmations;
}

} // namespace

TEST_CASE("in a pipeline of 1000, a full queue and a missing binding fail the right messages") {
    Scene scene;
    Transport transport = connected_sender(scene, "");
    const std::string full = scene.peer.temporary_name();
    scene.peer.declare_queue(full, {.arguments = {{"x-max-length", 1}, {"x-overflow", "reject-publish"}}});
    scene.peer.bind(full, scene.name, "full");
    const std::map<std::size_t, std::string> keys{{0, "nowhere"},   {100, "full"}, {499, "nowhere"}, {500, "full"},
                                                  {501, "nowhere"}, {502, "full"}, {999, "nowhere"}};

    std::vector<Confirmation> confirmations;
    for (std::size_t index = 0; index < 1000; ++index) {
        // A program may repeat a message_id, so a returned message cannot be told by it.
        const Envelope envelope = with_key(keys.contains(index) ? keys.at(index) : "");
        confirmations.push_back(transport.send_async(envelope.with_properties({.message_id = "same id"})));
    }

    std::vector<std::size_t> nacked;
    std::vector<std::size_t> unroutable;
    for (std::size_t index = 0; index < confirmations.size(); ++index) {
        try {
            confirmations[index].wait();
        } catch (const Nacked&) {
            nacked.push_back(index);
        } catch (const Unroutable& error) {
            unroutable.push_back(index);
            CHECK_THAT(error.what(), ContainsSubstring("nowhere"));
        }
    }
    CHECK(nacked == std::vector<std::size_t>{500, 502});
    CHECK(unroutable == std::vector<std::size_t>{0, 499, 501, 999});
    CHECK(scene.peer.message_count(scene.name) == 993);
    CHECK_NOTHROW(transport.flush());
}

TEST_CASE("a send keeps nothing of the confirmed send whose memory it reuses") {
    Scene scene;
    Transport transport = connected_sender(scene, "max_unconfirmed=8");
    Bodies routable;
    Bodies unroutable;
    for (const std::string& body : numbered(200)) {
        const bool lost = body.back() == '7';
        (lost ? unroutable : routable).push_back(body);
        transport.send(lost ? Envelope{body}.with(AmqpStamp{.routing_key = "nowhere"}) : Envelope{body});
    }

    CHECK_THAT(thrown_by<Unroutable>([&] { transport.flush(); }).what(), ContainsSubstring("20 sends"));
    REQUIRE(scene.failed_bodies.reaches(unroutable.size()));
    CHECK(missing(unroutable, scene.failed_bodies.all()).empty());
    CHECK(scene.peer.drain_bodies(scene.name) == routable);
    CHECK(transport.metrics().confirmed == routable.size() + 1);
}

TEST_CASE("large sends pause for a socket that takes nothing, but are still accepted and arrive in order") {
    Scene scene;
    Transport transport = connected_sender(scene, "delivery_mode=1");
    const Bodies numbers = numbered(40);
    const auto large = [](std::string body) {
        body.resize(std::size_t{1} << 20U, ' ');
        return Envelope{std::move(body)};
    };
    scene.relay.stall(Direction::to_broker);
    for (const std::string& number : numbers) {
        transport.send(large(number));
    }
    std::stop_source stop;
    stop.request_stop(); // it ends the pause, and leaves the send alone
    const Confirmation last = transport.send_async(large("last"), stop.get_token());
    CHECK(transport.metrics().unconfirmed == numbers.size() + 1);

    scene.relay.resume();
    last.wait();
    transport.flush();
    Bodies arrived;
    for (const std::string& body : scene.peer.drain_bodies(scene.name)) {
        arrived.push_back(body.substr(0, body.find(' ')));
    }
    REQUIRE(arrived.size() == numbers.size() + 1);
    arrived.pop_back();
    CHECK(arrived == numbers);
}

TEST_CASE("a send to a deleted exchange gives a 404, and works once the exchange is back") {
    Scene scene;
    Transport transport = connected_sender(scene, GENERATE("confirm_timeout=20", "confirm_timeout=20&retry=1"));
    scene.peer.delete_exchange(scene.name);

    const auto error = thrown_by<BrokerError>([&] { transport.send(Envelope{"homeless"}); });

    CHECK(error.reply_code() == 404);
    CHECK_FALSE(error.retryable());
    CHECK_THAT(error.what(), ContainsSubstring(scene.name));
    scene.declare();
    transport.send(Envelope{"home"});
    CHECK(scene.peer.drain_bodies(scene.name) == Bodies{"home"});
}

TEST_CASE("with retry, unconfirmed messages are sent again in order and keep their ids") {
    Scene scene;
    Transport transport = connected_sender(scene, "retry=1");
    const Bodies bodies = numbered(300);
    // A message is three frames, so these cut after each of them.
    scene.relay.cut_after_frames(Direction::to_broker, GENERATE(as<std::size_t>{}, 1, 301, 302, 303, 900));

    for (const std::string& body : bodies) {
        transport.send(Envelope{body});
    }
    transport.flush();

    REQUIRE(scene.relay.has_cut());
    Bodies first_copies;
    std::map<std::string, std::optional<std::string>> ids;
    for (const PeerMessage& message : scene.peer.drain(scene.name)) {
        const auto [known, is_first] = ids.emplace(message.body, message.properties.message_id);
        if (is_first) {
            first_copies.push_back(message.body);
        }
        REQUIRE(message.properties.message_id);
        REQUIRE(known->second == message.properties.message_id);
    }
    CHECK(first_copies == bodies);
    CHECK(transport.metrics().failed == 0);
}

TEST_CASE("without retry, a lost connection fails the unconfirmed sends as 'may have arrived'") {
    Scene scene;
    Transport transport = connected_sender(scene, "");
    scene.relay.go_silent(Direction::to_client);
    const Confirmation awaited = transport.send_async(Envelope{"awaited"});
    transport.send(Envelope{"first unawaited"});
    transport.send(Envelope{"second unawaited"});
    REQUIRE(scene.queue_reaches(3));

    scene.relay.reset(); // the confirms may not have left yet, and resume() alone would then cut nothing
    scene.relay.resume();

    CHECK(thrown_by<ConnectionError>([&] { awaited.wait(); }).may_have_arrived());
    CHECK(thrown_by<ConnectionError>([&] { transport.flush(); }).may_have_arrived());
    CHECK_NOTHROW(transport.flush());
    REQUIRE(scene.failed_bodies.reaches(2));
    CHECK(scene.failed_bodies.all() == Bodies{"first unawaited", "second unawaited"});
    transport.send_async(Envelope{"after"}).wait();
    CHECK(scene.peer.message_count(scene.name) == 4);
}

TEST_CASE("when the retries run out, sends that were written still say that they may have arrived") {
    Scene scene;
    Transport transport = connected_sender(scene, "retry=1&retry_delay=1000");
    scene.relay.stall(Direction::to_client);
    const std::vector<Confirmation> confirmations = send_all(transport, numbered(3));
    REQUIRE(scene.queue_reaches(3));

    scene.relay.refuse();
    scene.relay.reset();

    for (const Confirmation& confirmation : confirmations) {
        CHECK(thrown_by<RetryExhausted>([&] { confirmation.wait(); }).may_have_arrived());
    }
    CHECK_FALSE(thrown_by<RetryExhausted>([&] { transport.send(Envelope{"unwritten"}); }).may_have_arrived());
}

TEST_CASE("with retry, a publish that closes the channel fails alone") {
    Scene scene;
    Transport transport = connected_sender(scene, "retry=1");

    const std::vector<Confirmation> confirmations = send_bad_among_good(scene, transport);

    for (std::size_t index = 0; index < confirmations.size(); ++index) {
        CAPTURE(index);
        if (index == 5) {
            const auto error = thrown_by<BrokerError>([&] { confirmations[index].wait(); });
            CHECK(error.reply_code() == 406);
            CHECK_THAT(error.what(), ContainsSubstring("user_id"));
        } else {
            CHECK_NOTHROW(confirmations[index].wait());
        }
    }
    CHECK(missing(numbered(11), scene.peer.drain_bodies(scene.name)) == Bodies{"5"});
    CHECK(scene.relay.connections() == 1);
}

TEST_CASE("without retry, the neighbours of a publish that closes the channel get a truthful outcome") {
    Scene scene;
    Transport transport = connected_sender(scene, "");

    const std::vector<Confirmation> confirmations = send_bad_among_good(scene, transport);

    CHECK(thrown_by<BrokerError>([&] { confirmations[5].wait(); }).reply_code() == 406);
    transport.send_async(Envelope{"after"}).wait();
    const Bodies stored = scene.peer.drain_bodies(scene.name);
    for (std::size_t index = 0; index < confirmations.size(); ++index) {
        CAPTURE(index, stored);
        const std::optional<Error> failure = failure_of([&] { confirmations[index].wait(); });
        if (failure) {
            CHECK(failure->may_have_arrived());
        } else {
            CHECK(std::ranges::count(stored, std::to_string(index)) == 1);
        }
    }
}

TEST_CASE("a handler's message is not acked when what the handler sent was lost") {
    Scene scene;
    Transport transport = connected_sender(scene, "");
    const std::string results = scene.peer.temporary_name();
    scene.peer.declare_queue(results);
    scene.relay.cut_before("basic.publish");
    scene.put("job");

    const Consuming consuming{
        transport, [&](const Envelope&) { transport.send(Envelope{"result"}.with(AmqpStamp{.queue = results})); }};

    CHECK(scene.peer.get(results).body == "result");
    REQUIRE(consuming.bodies.reaches(2));
    CHECK(consuming.bodies.all() == Bodies{"job", "job"});
}

TEST_CASE("what AMQP cannot carry is refused by name before anything is written") {
    const std::string too_long(256, 'x');
    const double nan = std::numeric_limits<double>::quiet_NaN();
    const std::vector<std::pair<std::string, Envelope>> cases{
        {"routing", with_key(too_long)},
        {"queue", Envelope{}.with(AmqpStamp{.queue = too_long})},
        {"header", Envelope{"", {{too_long, 1}}}},
        {"nested header name", Envelope{"", {{"outer", Table{{too_long, 1}}}}}},
        {"header", Envelope{"", {{"large", std::string(131'072, 'x')}}}},
        {"ratio", Envelope{"", {{"ratio", nan}}}},
        {"ratio", Envelope{"", {{"ratio", std::numeric_limits<float>::quiet_NaN()}}}},
        {"ratio", Envelope{"", {{"ratio", std::numeric_limits<double>::infinity()}}}},
        {"ratios", Envelope{"", {{"ratios", Array{1.0, nan}}}}},
        {"message_id", Envelope{"", {}, {.message_id = too_long}}},
        {"content_type", Envelope{"", {}, {.content_type = too_long}}},
        {"expiration", Envelope{"", {}, {.expiration = -1ms}}},
    };
    Scene scene;
    Transport transport = connected_sender(scene, "confirm_timeout=20&retry=1");
    const std::size_t frames = scene.relay.frames(Direction::to_broker);

    for (const auto& bad : cases) {
        CAPTURE(bad.first);
        CHECK_THAT(thrown_by<InvalidArgument>([&] { transport.send(bad.second); }).what(),
                   ContainsSubstring(bad.first));
    }
    for (const std::string option : {"queue", "routing_key", "default_publish_routing_key"}) {
        const std::string dsn = scene.relay.dsn(scene.name, fmt::format("{}={}", option, too_long));
        CHECK_THAT(thrown_by<InvalidArgument>([&] { Transport{dsn}.setup(); }).what(), ContainsSubstring(option));
    }

    transport.send(Envelope{"fits", {{std::string(255, 'x'), 1}}});
    CHECK(scene.relay.frames(Direction::to_broker) == frames + 3);
    CHECK(scene.relay.connections() == 1);
}

} // namespace consoomer::testing
