#include "platform/network.hpp"
#include "platform/resident_memory.hpp"
#include "platform/wakeup.hpp"
#include "support/catch.hpp"
#include "support/socket.hpp"
#include "support/wait.hpp"

#include <array>
#include <system_error>

namespace consoomer::testing {
namespace {

using detail::platform::Wakeup;

// Only the drivers for PostgreSQL and MySQL wait on a socket or share one, and a build may have neither.
TEST_CASE("a wakeup prefers its socket to a signal, and a signal to the deadline") {
    const Socket listener = Socket::listen();
    const Socket client = Socket::connect(listener.port());
    Socket::wait_for_any(std::array{&listener}, {});
    const Socket server = listener.accept();
    std::error_code error;
    const Socket shared{detail::platform::share_socket(client.descriptor(), error)};
    REQUIRE_FALSE(error);
    const Wakeup wakeup;
    const auto wait = [&](Duration time, Wakeup::Until until = Wakeup::Until::readable) {
        return wakeup.wait(Clock::now() + time, shared.descriptor(), until);
    };

    CHECK(wait(10ms) == Wakeup::Cause::deadline);
    CHECK(wait(patience, Wakeup::Until::readable_or_writable) == Wakeup::Cause::socket);
    wakeup.signal();
    CHECK(wait(patience) == Wakeup::Cause::signal);
    CHECK(wait(10ms) == Wakeup::Cause::deadline);
    server.send("x");
    CHECK(wait(patience) == Wakeup::Cause::socket);
    wakeup.signal();
    CHECK(wait(patience) == Wakeup::Cause::socket);
    CHECK(wakeup.wait(Clock::now() + patience) == Wakeup::Cause::signal);
}

TEST_CASE("the resident memory is known") {
    CHECK(detail::platform::resident_bytes().value_or(0) > 1U << 20U);
}

} // namespace
} // namespace consoomer::testing
