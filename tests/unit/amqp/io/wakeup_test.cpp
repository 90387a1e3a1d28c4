#include "support/catch.hpp"

#include "platform/wakeup.hpp"

TEST_CASE("signals never block, and any number of them end one wait") {
    using consoomer::Clock;
    using consoomer::detail::platform::Wakeup;
    const Wakeup wakeup;
    CHECK(wakeup.wait(Clock::now()) == Wakeup::Cause::deadline);
    // The most are more than a pipe holds.
    for (const int signals : {1, 32, 33, 10'000}) {
        for (int i = 0; i < signals; ++i) {
            wakeup.signal();
        }
        CHECK(wakeup.wait(Clock::now()) == Wakeup::Cause::signal);
        CHECK(wakeup.wait(Clock::now()) == Wakeup::Cause::deadline);
    }
}
