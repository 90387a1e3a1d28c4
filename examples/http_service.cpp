// An HTTP service on Boost.Beast and one thread. It answers a POST with 202 only once the broker has the order, and
// bills the orders with 100 coroutines. SIGTERM or Ctrl-C lets those that are running finish.
//
//   CONSOOMER_DSN='amqp-consoomer://localhost/%2f/orders?queue=billing' PORT=8080 example_http_service
//   curl -i -d '{"id":1}' http://127.0.0.1:8080/orders

#include <consoomer/boost_asio.hpp>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include <cstdlib>
#include <iostream>

namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using consoomer::BoostAsyncTransport;
using namespace std::chrono_literals;

awaitable<void> pause(std::chrono::milliseconds length) {
    asio::steady_timer timer{co_await asio::this_coro::executor, length};
    co_await timer.async_wait(use_awaitable);
}

// Returning acks the message. Any exception but Reject has it delivered again.
awaitable<void> bill(const consoomer::Envelope& order) {
    co_await pause(50ms); // in place of a call to another service
    std::cout << "billed " << order.body() << '\n' << std::flush;
}

awaitable<http::status> place_order(BoostAsyncTransport& orders, std::string body) {
    try {
        const consoomer::Envelope order{std::move(body)};
        co_await orders.async_send(order, use_awaitable);
        co_return http::status::accepted;
    } catch (const consoomer::Closed&) { // the service is stopping
        co_return http::status::service_unavailable;
    } catch (const consoomer::Error& error) {
        std::cerr << error.what() << '\n';
        co_return error.retryable() ? http::status::service_unavailable : http::status::internal_server_error;
    }
}

// A client that goes away or stays silent ends this with an exception, which closes its connection.
awaitable<void> serve(BoostAsyncTransport& orders, boost::beast::tcp_stream client) {
    boost::beast::flat_buffer buffer;
    for (bool keep_alive = true; keep_alive;) {
        http::request<http::string_body> request;
        client.expires_after(30s);
        co_await http::async_read(client, buffer, request, use_awaitable);

        http::response<http::string_body> response{http::status::not_found, request.version()};
        if (request.method() == http::verb::post && request.target() == "/orders") {
            response.result(co_await place_order(orders, std::move(request.body())));
        }
        keep_alive = request.keep_alive();
        response.keep_alive(keep_alive);
        response.prepare_payload();
        client.expires_after(30s);
        co_await http::async_write(client, response, use_awaitable);
    }
}

awaitable<void> accept_clients(BoostAsyncTransport& orders, tcp::acceptor& acceptor) {
    while (acceptor.is_open()) {
        boost::system::error_code failure;
        tcp::socket client = co_await acceptor.async_accept(asio::redirect_error(use_awaitable, failure));
        if (failure) { // closed, or out of file descriptors
            co_await pause(100ms);
        } else {
            asio::co_spawn(acceptor.get_executor(), serve(orders, boost::beast::tcp_stream{std::move(client)}),
                           asio::detached);
        }
    }
}

awaitable<void> run_service(BoostAsyncTransport& orders, tcp::acceptor& acceptor) {
    co_await orders.async_setup(use_awaitable);
    std::cout << "listening on port " << acceptor.local_endpoint().port() << '\n' << std::flush;
    asio::co_spawn(acceptor.get_executor(), accept_clients(orders, acceptor), asio::detached);

    asio::signal_set signals{acceptor.get_executor(), SIGINT, SIGTERM};
    signals.async_wait([&orders](const boost::system::error_code& failure, int) {
        if (!failure) {
            orders.async_stop_consuming(asio::detached);
        }
    });
    co_await orders.async_consume(bill, {.concurrency = 100}, use_awaitable);
    acceptor.close();
    co_await orders.async_close(use_awaitable); // the orders that are on their way still get their answer
}

} // namespace

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    const char* port = std::getenv("PORT");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN\n";
        return 2;
    }
    asio::io_context io;
    BoostAsyncTransport orders{io.get_executor(), dsn};
    tcp::acceptor acceptor{
        io, {asio::ip::address_v4::loopback(), static_cast<std::uint16_t>(std::stoi(port != nullptr ? port : "8080"))}};
    asio::co_spawn(io, run_service(orders, acceptor), [&io](const std::exception_ptr& failure) {
        if (failure) {
            std::rethrow_exception(failure);
        }
        io.stop(); // idle clients would keep it running
    });
    io.run();
    std::cout << "stopped\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
