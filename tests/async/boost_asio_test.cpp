// The adapter has one source, so this only shows that it fits Boost.Asio too.
#include "faults/scene.hpp"

#include <consoomer/messenger/boost_asio.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/io_context.hpp>
#include <nlohmann/json.hpp>

namespace consoomer::testing {

TEST_CASE("on Boost.Asio a coroutine sends and gets, and a consumer handles and is cancelled") {
    namespace net = boost::asio;
    Scene scene;
    net::io_context io;
    BoostAsyncTransport transport{io.get_executor(), scene.options()};
    net::cancellation_signal signal;
    Bodies seen;
    const Callback note_end = [&](const std::exception_ptr& failure) {
        seen.emplace_back(failure ? "failed" : "ended");
    };
    const auto handle = [&](const Envelope& envelope) -> net::awaitable<void> {
        seen.push_back(envelope.body());
        signal.emit(net::cancellation_type::terminal);
        co_return;
    };
    const auto converse = [&]() -> net::awaitable<void> {
        co_await transport.async_setup(net::use_awaitable);
        co_await transport.async_send(Envelope{"got"}, net::use_awaitable);
        for (const Envelope& envelope : co_await transport.async_get(patience, net::use_awaitable)) {
            seen.push_back(envelope.body());
            transport.ack(envelope);
        }
        co_await transport.async_send(Envelope{"handled"}, net::use_awaitable);
        transport.async_consume(handle, net::bind_cancellation_slot(signal.slot(), note_end));
    };

    net::co_spawn(io, converse(), note_end);
    io.run();

    CHECK(seen == Bodies{"got", "ended", "handled", "ended"});
    CHECK(transport.metrics().acked == 2);
}

TEST_CASE("on Boost.Asio a bus dispatches") {
    Scene scene;
    messenger::Bus bus{messenger::Config::from_dsn(scene.dsn("binding_keys[]=numbers"))};
    bus.declare<std::vector<int>>("numbers");
    boost::asio::io_context io;
    messenger::BoostAsyncBus async_bus{io.get_executor(), bus};
    bool sent = false;

    async_bus.async_dispatch(std::vector{1, 2}, Callback{[&](const std::exception_ptr& failure) { sent = !failure; }});
    io.run();

    CHECK(sent);
    CHECK_THAT(scene.peer.get(scene.name).body, ContainsSubstring("[1,2]"));
}

} // namespace consoomer::testing
