#include "support/catch.hpp"
#include "support/random.hpp"

#include <consoomer/detail/protocol/classify.hpp>
#include <consoomer/detail/publish/outgoing.hpp>
#include <consoomer/detail/topology/delay_cache.hpp>
#include <consoomer/detail/topology/delay_preparation.hpp>

#include <map>

using namespace consoomer;
using namespace consoomer::detail;
using namespace std::chrono_literals;

namespace {

Options orders(DelayStrategy strategy = DelayStrategy::queue) {
    return {.topology = {.exchange = "orders"},
            .publish = {.default_publish_routing_key = "eu"},
            .delay = {.strategy = strategy}};
}

Envelope received(Headers headers = {}, Properties properties = {}) {
    auto delivery = std::make_shared<Delivery>();
    delivery->stamp = {.queue = "billing", .exchange = "first", .routing_key = "us"};
    return EnvelopeAccess::received(
        std::make_shared<Content>(Content{"body", std::move(headers), std::move(properties)}), delivery);
}

std::vector<std::string> queues_in(const Declarations& steps) {
    std::vector<std::string> names;
    for (const Declaration& step : steps) {
        if (step.kind == Declaration::Kind::queue) {
            names.push_back(step.name);
        }
    }
    return names;
}

} // namespace

TEST_CASE("the routing key is the stamp's, else the one received, else the default") {
    const Options options = orders();
    const SendPlan plan{options};
    CHECK(plan.message(Envelope{"x"}).routing_key == "eu");
    CHECK(plan.message(received()).routing_key == "us");
    CHECK(plan.message(received().with(AmqpStamp{.routing_key = ""})).routing_key.empty());
}

TEST_CASE("a received envelope loses what the broker added or would act on twice") {
    const Options options = orders();
    const SendPlan plan{options};
    const Envelope envelope = received({{"x-death", Array{}},
                                        {"x-first-death-queue", "q"},
                                        {"x-delivery-count", 3},
                                        {"CC", Array{"k"}},
                                        {"tenant", "acme"}},
                                       {.expiration = 5s, .message_id = "id", .user_id = "someone-else"});
    const Outgoing out = plan.message(envelope);
    CHECK((out.headers() == Headers{{"tenant", "acme"}}));
    CHECK((out.properties() == Properties{.message_id = "id"}));
    CHECK(out.envelope.stamp<ReceivedStamp>() == nullptr);
    CHECK(plan.message(envelope.with_properties({.expiration = 9s})).properties().expiration == 9s);
}

TEST_CASE("a message for one queue arrives with the exchange and key that it was first sent with") {
    const Options options = orders();
    const SendPlan plan{options};
    const Outgoing out = plan.message(received({{"a", 1}}).with(AmqpStamp{.queue = "billing"}));
    CHECK(out.exchange.empty());
    CHECK(out.routing_key == "billing");

    Headers headers = out.headers();
    ReceivedStamp stamp{.routing_key = "billing"};
    route_header::absorb(headers, stamp);
    CHECK(stamp.exchange == "first");
    CHECK(stamp.routing_key == "us");
    CHECK((headers == Headers{{"a", 1}}));
}

TEST_CASE("bad messages are refused by name") {
    const Options options = orders();
    const SendPlan plan{options};
    const auto refuses = [&plan](const Envelope& envelope, const std::string& words) {
        CHECK_THROWS_AS(plan.message(envelope), InvalidArgument);
        CHECK_THROWS_WITH(plan.message(envelope), ContainsSubstring(words));
    };
    const std::string too_long(256, 'k');
    const Envelope plain{"x"};
    refuses(plain.with(AmqpStamp{.routing_key = too_long}), "routing key");
    refuses(plain.with(AmqpStamp{.routing_key = "\xff"}), "UTF-8");
    refuses(plain.with(AmqpStamp{.queue = ""}), "queue");
    refuses(plain.with(PriorityStamp{256}), "priority");
    refuses(plain.with_header("outer", Table{{too_long, 1}}), "nested header name");
    refuses(plain.with_header("ratio", Array{std::numeric_limits<float>::infinity()}), "'ratio'");
    refuses(plain.with_header("CC", "key"), "'CC'");
    refuses(plain.with_header("consoomer-route-via", "q"), "reserved");
    refuses(plain.with_properties({.type = too_long}), "property type");
    refuses(plain.with_properties({.expiration = -1ms}), "expiration");
    refuses(plain.with_properties({.expiration = 1s}).with(DelayStamp{1s}), "expiration");
    refuses(plain.with(DelayStamp{longest_ttl + 1ms}), "ten years");
    refuses(plain.with(DelayStamp{1s}).with(AmqpStamp{.routing_key = "a b"}), "A-Za-z0-9._-");
}

TEST_CASE("the names and arguments of delay queues, which brokers store, stay as they are") {
    const Options options = orders();
    const SendPlan plan{options};
    DelayCache cache{plan.delays(), 10};

    const Outgoing out = plan.message(Envelope{"x"}.with(DelayStamp{1500ms}));
    CHECK(out.exchange == "orders.delay");
    CHECK((out.headers() == Headers{{"consoomer-route-exchange", "orders"},
                                    {"consoomer-route-key", "eu"},
                                    {"consoomer-route-keyed-via", "delay_1500_orders_eu"},
                                    {"consoomer-route-to-keys", "orders"},
                                    {"consoomer-route-key-queue", "orders.delay.to.orders~key.eu"}}));
    const Declarations steps = cache.missing(*out.delay, out.delay->waiting_queue, {});
    CHECK(queues_in(steps) ==
          std::vector<std::string>{"orders.delay.discard", "orders.delay.to.orders~key.eu", "delay_1500_orders_eu"});
    CHECK(plan.message(Envelope{"x"}.with(DelayStamp{1500ms}).with(PriorityStamp{5})).delay->waiting_queue ==
          "delay_1500_orders_eu~high");
    CHECK((steps[steps.size() - 2].arguments == Table{{"x-queue-type", "quorum"},
                                                      {"x-message-ttl", std::int64_t{1500}},
                                                      {"x-dead-letter-exchange", "orders.delay.out"},
                                                      {"x-dead-letter-strategy", "at-least-once"},
                                                      {"x-overflow", "reject-publish"}}));
    CHECK(plan.message(received().with(DelayStamp{5s}).with(AmqpStamp{.queue = "billing"})).delay->waiting_queue ==
          "delay_5000_orders_@billing");
    CHECK(plan.message(Envelope{"x"}.with(DelayStamp{-1ms})).delay == nullptr);
}

TEST_CASE("a delay queue is declared once, and again after it has left the cache") {
    const Options options = orders();
    const SendPlan plan{options};
    DelayCache cache{plan.delays(), 2};
    const auto declares = [&](std::chrono::milliseconds delay) {
        const Outgoing out = plan.message(Envelope{"x"}.with(DelayStamp{delay}));
        const bool missing = !cache.missing(*out.delay, out.delay->waiting_queue, {}).empty();
        cache.declared(*out.delay, out.delay->waiting_queue, {});
        return missing;
    };
    CHECK(declares(1s));
    CHECK_FALSE(declares(1s));
    CHECK(declares(2s));
    CHECK(declares(3s));
    CHECK(declares(1s));
}

TEST_CASE("a broker that refuses lookups, and then declarations, leaves only what must be made sure of") {
    const Options options = orders(DelayStrategy::ladder);
    const SendPlan plan{options};
    DelayCache cache{plan.delays(), 10};
    const auto steps_left_for = [&](const Envelope& envelope) {
        DelayPreparation preparation{plan.delays(),
                                     cache,
                                     *plan.message(envelope.with(DelayStamp{1s})).delay,
                                     DelayPreparation::WithoutRights::use_existing,
                                     {}};
        while (!preparation.steps().empty() && preparation.adapt(403, describe(preparation.steps().front()), {})) {
        }
        return preparation.steps();
    };
    CHECK(steps_left_for(Envelope{"x"}).empty());
    const Declarations left = steps_left_for(Envelope{"x"}.with(AmqpStamp{.queue = "billing"}));
    REQUIRE(left.size() == 1);
    CHECK(describe(left.front()) == "binding queue 'billing' to exchange 'orders.delay.out'");
}

TEST_CASE("a limit that other clients can free, and a leader that is changing, are worth another try") {
    const auto [code, text] = GENERATE(table<int, std::string>(
        {{530, "number of channels opened (3) has reached the negotiated channel_max (3)"},
         {530, "number of channels opened for user 'shop' has reached the maximum allowed user limit of 1"},
         {530, "reached maximum (1) of consumers per channel"},
         {404,
          "failed to perform operation on queue 'q' in vhost '/': its leader x may be stopping or being demoted"}}));
    CHECK(is_transient_reply(code, text));
    CHECK_FALSE(is_transient_reply(code, "no queue 'q' in vhost '/'"));
}

TEST_CASE("on the ladder any delay waits its time, and at most a millisecond more, in 32 queues for seven weeks") {
    testing::Random random;
    const Options options = orders(DelayStrategy::ladder);
    const SendPlan plan{options};
    DelayCache cache{plan.delays(), 10};
    std::map<std::string, Table> queues;
    std::map<std::string, Table> bindings;
    for (int round = 0; round < 1000; ++round) {
        const std::int64_t longest =
            std::min<std::int64_t>(std::int64_t{1} << random.between(0, 32), 49 * 86'400'000LL);
        const std::int64_t delay = random.between<std::int64_t>(1, longest);
        const Outgoing out = plan.message(Envelope{"x"}.with(DelayStamp{std::chrono::milliseconds{delay}}));
        for (const Declaration& step : cache.missing(*out.delay, "", {})) {
            if (step.kind == Declaration::Kind::queue) {
                REQUIRE(queues.emplace(step.name, step.arguments).second);
            } else if (step.kind == Declaration::Kind::queue_binding) {
                bindings[step.source] = step.arguments;
            }
        }
        cache.declared(*out.delay, "", {});

        std::int64_t waited = 0;
        REQUIRE(out.exchange == "orders.delay");
        for (std::string level{*out.headers().text("consoomer-route-via")}; level != "orders.delay.out";
             level = *queues.at(level).text("x-dead-letter-exchange")) {
            waited += out.headers().contains(bindings.at(level).begin()->name)
                          ? *queues.at(level).integer("x-message-ttl")
                          : 0;
        }
        REQUIRE(waited == delay + (delay % 2));
    }
    CHECK(queues.size() <= 32);
}
