#include "support/catch.hpp"
#include "support/wait.hpp"

#include "amqp/io/completion.hpp"
#include "amqp/io/event_loop.hpp"

#include <atomic>
#include <future>
#include <thread>

using namespace consoomer;
using namespace consoomer::detail;
using consoomer::testing::patience;
using consoomer::testing::wait_until;

namespace {

class Caller {
public:
    explicit Caller(EventLoop& loop) : loop_{&loop}, changed_{loop} {}

    /// Waits for one task of the loop, and says whether it ran on this thread.
    bool runs_own_task() {
        return wait_while_polling([this] { finish(); }, never, {});
    }

    /// Posts a task and waits. If this thread runs the task, `meanwhile` is called and the result is true; if another
    /// does, the wait ends at once.
    bool wait_while_polling(const Task& meanwhile, Clock::time_point deadline, const std::stop_token& stop) {
        bool polled = false;
        done_ = false;
        loop_->post([&, waiter = std::this_thread::get_id()] {
            if (waiter == std::this_thread::get_id()) {
                polled = true;
                meanwhile();
            } else {
                finish();
            }
        });
        std::unique_lock lock{mutex_};
        changed_.wait(lock, deadline, stop, [this] { return done_; });
        changed_.wait(lock, never, {}, [&] { return done_ || polled; }); // the task refers to this frame
        return polled;
    }

    /// On the loop.
    void finish() {
        const std::lock_guard lock{mutex_};
        done_ = true;
        changed_.complete_due();
    }

private:
    EventLoop* loop_;
    std::mutex mutex_;
    Completions changed_;
    bool done_ = false;
};

/// Tries with no pause, since only a caller that comes back soon gets the turn.
bool soon(const std::function<bool()>& attempt) {
    const Clock::time_point deadline = Clock::now() + patience;
    while (Clock::now() < deadline) {
        if (attempt()) {
            return true;
        }
    }
    return false;
}

} // namespace

TEST_CASE("a caller that keeps waiting polls the loop, and the I/O thread takes over when it stays away") {
    std::atomic<int> ran{0};
    EventLoop loop;
    Timer timer{loop};
    Caller caller{loop};
    REQUIRE(soon([&] { return caller.runs_own_task(); }));

    loop.post([&] { ++ran; });
    loop.run([&] { timer.set(Clock::now(), [&] { ++ran; }); });
    CHECK(wait_until([&] { return ran == 2; }));
    loop.stop();
}

TEST_CASE("a polling caller's wait ends like any other") {
    EventLoop loop;
    Caller caller{loop};
    std::future<void> other_thread;
    const auto elsewhere = [&](const Task& task) {
        return [&other_thread, task] { other_thread = std::async(std::launch::async, task); };
    };

    SECTION("on a change by another thread") {
        CHECK(soon([&] {
            return caller.wait_while_polling(elsewhere([&] { loop.run([&] { caller.finish(); }); }), never, {});
        }));
    }
    SECTION("on its stop token") {
        std::stop_source stop;
        const Task request_stop = elsewhere([&] { stop.request_stop(); });
        CHECK(soon([&] { return caller.wait_while_polling(request_stop, never, stop.get_token()); }));
        other_thread.get();
    }
    SECTION("at its deadline, and not before") {
        Clock::time_point deadline;
        CHECK(soon([&] {
            deadline = Clock::now() + std::chrono::milliseconds{20};
            return caller.wait_while_polling([] {}, deadline, {});
        }));
        CHECK(Clock::now() >= deadline);
    }
}

TEST_CASE("no caller polls while the loop is reserved for the I/O thread") {
    EventLoop loop;
    Caller caller{loop};
    REQUIRE(soon([&] { return caller.runs_own_task(); }));

    loop.reserve_for_io_thread();
    int polled = 0;
    for (int i = 0; i < 500; ++i) {
        polled += caller.runs_own_task() ? 1 : 0;
    }
    CHECK(polled == 0);

    loop.unreserve();
    CHECK(soon([&] { return caller.runs_own_task(); }));
}

TEST_CASE("a caller that comes while another polls is served, during that turn and after it") {
    EventLoop loop;
    Caller first{loop};
    Caller second{loop};
    std::future<void> other_thread;
    const auto work = [&] {
        static_cast<void>(second.runs_own_task());
        loop.run([&] { first.finish(); });
        for (int i = 0; i < 100; ++i) {
            static_cast<void>(second.runs_own_task());
        }
    };
    const Task start_second = [&] { other_thread = std::async(std::launch::async, work); };
    REQUIRE(soon([&] { return first.wait_while_polling(start_second, never, {}); }));
    CHECK(other_thread.wait_for(patience) == std::future_status::ready);
}

TEST_CASE("a completion is called once, when it is due, under no lock") {
    EventLoop loop;
    std::mutex mutex;
    Completions completions{loop};
    int state = 0;
    int calls = 0;
    completions.add([&] { return state == 2; },
                    [&] {
                        const std::lock_guard lock{mutex};
                        calls += loop.try_run([] {}) ? 1 : 100;
                    });

    for (const int expected : {0, 1, 1}) {
        loop.run([&] {
            const std::lock_guard lock{mutex};
            state = std::min(state + 1, 2);
            completions.complete_due();
        });
        CHECK(calls == expected);
    }
}

TEST_CASE("only a caller with the turn pauses the loop, which goes on afterwards") {
    std::atomic<bool> ran{false};
    EventLoop loop;
    loop.start();
    Clock::time_point end;
    const auto pause = [&] { return loop.pause_until(end = Clock::now() + std::chrono::milliseconds{20}); };
    REQUIRE(soon(pause));
#ifdef _WIN32
    end -= std::chrono::milliseconds{5}; // a sleep there can end a little early
#endif
    CHECK(Clock::now() >= end);
    CHECK_FALSE(loop.pause_until(Clock::now()));

    loop.post([&] { ran = true; });
    CHECK(wait_until([&] { return ran.load(); }));

    loop.reserve_for_io_thread();
    for (int i = 0; i < 100; ++i) {
        REQUIRE_FALSE(pause());
    }
}

TEST_CASE("no stop of a polling caller is lost among other interruptions") {
    EventLoop loop;
    loop.start();
    std::atomic<bool> done{false};
    auto noise = std::async(std::launch::async, [&] {
        while (!done) {
            loop.interrupt();
            std::this_thread::yield();
        }
    });
    int stopped_in_time = 0;
    for (int round = 0; round < 200; ++round) {
        done = round >= 100;
        std::stop_source stop;
        const auto stopper = std::async(std::launch::async, [&stop] { stop.request_stop(); });
        const Clock::time_point deadline = Clock::now() + patience;
        Waiter{loop}.wait(deadline, stop.get_token());
        stopped_in_time += Clock::now() < deadline ? 1 : 0;
        stopper.wait();
    }
    noise.get();
    CHECK(stopped_in_time == 200);
}
