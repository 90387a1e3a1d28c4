// Whatever a logger does, calls end by their deadlines.
#include "scene.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <future>

namespace consoomer::testing {

namespace {

class CallingSink final : public spdlog::sinks::base_sink<std::mutex> {
public:
    explicit CallingSink(std::function<void()> call) : call_{std::move(call)} {}

private:
    void sink_it_(const spdlog::details::log_msg& /*message*/) override { call_(); }
    void flush_() override {}

    std::function<void()> call_;
};

Options logging_to(Scene& scene, std::string_view query, std::function<void()> sink) {
    Options options = scene.options(query);
    options.logger = std::make_shared<spdlog::logger>("test", std::make_shared<CallingSink>(std::move(sink)));
    return options;
}

} // namespace

TEST_CASE("a log sink may call the transport", "[outcomes]") {
    Scene scene;
    Journal<std::uint64_t> seen;
    std::optional<Transport> transport;
    transport.emplace(logging_to(scene, "", [&] { seen.add(transport->metrics().sent); }));

    transport->send(Envelope{"unroutable"});

    CHECK_THROWS_AS(transport->flush(), Unroutable);
    CHECK(seen.reaches(2)); // the connection, and the failure
    transport->close();
}

TEST_CASE("a log sink that blocks, as on a full pipe, stops no deadline", "[outcomes]") {
    Scene scene;
    scene.declare();
    std::promise<void> unblock;
    Transport transport{logging_to(scene, "confirm_timeout=0.5&publisher_confirms=0&rpc_timeout=0.5",
                                   [blocked = unblock.get_future().share()] { blocked.wait(); })};
    transport.connect();
    REQUIRE(wait_until([&] { return !failure_of([&] { transport.send_async(Envelope{}).wait(); }); }));
    scene.relay.go_silent();
    const Stopwatch watch;

    transport.send(Envelope{"swallowed"});
    CHECK_THROWS_AS(transport.flush(), Timeout);
    transport.close();

    CHECK(watch.elapsed() < 1200ms + watch.slack());
    unblock.set_value();
}

TEST_CASE("no log line is begun after the transport has gone", "[outcomes]") {
    Scene scene;
    std::promise<void> unblock;
    const auto begun = std::make_shared<std::atomic<int>>(0);
    {
        Transport transport{logging_to(scene, "", [begun, blocked = unblock.get_future().share()] {
            ++*begun;
            blocked.wait();
        })};
        transport.send(Envelope{"unroutable"});
    }

    unblock.set_value();

    CHECK(holds_for([&] { return *begun == 1; }, 200ms));
}

} // namespace consoomer::testing
