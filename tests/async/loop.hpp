#pragma once

#include "faults/scene.hpp"

#include <consoomer/asio.hpp>

#include <asio/bind_cancellation_slot.hpp>
#include <asio/cancellation_signal.hpp>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>

#include <future>
#include <memory>

namespace consoomer::testing {

using Coroutine = asio::awaitable<void>;
using asio::use_awaitable;

/// What an operation's handler was given. Copies share it, so all tests use one type of handler, which compiles once.
class Result {
public:
    using cancellation_slot_type = asio::cancellation_slot;
    [[nodiscard]] cancellation_slot_type get_cancellation_slot() const noexcept { return state_->signal.slot(); }

    void operator()(std::exception_ptr failure, std::vector<Envelope> messages = {}) const {
        ++state_->calls;
        state_->failure = std::move(failure); // NOLINT(bugprone-throw-keyword-missing): stored
        state_->messages = std::move(messages);
    }
    void operator()(std::exception_ptr failure, Envelope reply) const {
        (*this)(std::move(failure), std::vector{std::move(reply)});
    }

    void cancel(asio::cancellation_type type = asio::cancellation_type::terminal) const { state_->signal.emit(type); }
    [[nodiscard]] int calls() const { return state_->calls; }
    /// Whether no operation holds it any more.
    [[nodiscard]] bool is_released() const { return state_.use_count() == 1; }
    /// Throws the failure.
    [[nodiscard]] std::vector<Envelope> value() const {
        if (state_->failure) {
            std::rethrow_exception(state_->failure);
        }
        return std::move(state_->messages);
    }

private:
    struct State {
        asio::cancellation_signal signal;
        int calls = 0;
        std::exception_ptr failure;
        std::vector<Envelope> messages;
    };
    std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// An `io_context` that the test's thread runs, with a 1 ms timer that notices a call that blocks.
class Loop {
public:
    Loop() { tick(); }

    [[nodiscard]] AsyncTransport transport(Scene& scene, std::string_view query = {}) {
        return {io.get_executor(), scene.options(query)};
    }

    /// Runs until the condition holds, and throws if patience ends first.
    void until(const std::function<bool()>& condition) {
        for (const auto deadline = Clock::now() + (4 * patience); !condition(); io.run_one()) {
            if (Clock::now() > deadline) {
                throw std::runtime_error{"the loop waited in vain"};
            }
        }
    }

    /// Runs until the handler has been called, and throws its failure.
    std::vector<Envelope> await(const Result& result) {
        until([&] { return result.calls() > 0; });
        CHECK(result.calls() == 1);
        return result.value();
    }

    template <class Expected>
    Expected failure(const Result& result) {
        return thrown_by<Expected>([&] { await(result); });
    }

    void send(AsyncTransport& transport, const std::string& body) {
        const Result sent;
        transport.async_send(Envelope{body}, sent);
        await(sent);
    }

    Envelope receive(AsyncTransport& transport) {
        const Result got;
        transport.async_get(patience, got);
        return await(got).at(0);
    }

    /// Runs while another thread does something slow.
    void beside(const std::function<void()>& slow) {
        auto done = std::async(std::launch::async, slow);
        until([&] { return done.wait_for(0s) == std::future_status::ready; });
        done.get();
    }

    /// Whether the timer has never been held up for long. Every fault that is tried lasts longer.
    [[nodiscard]] bool kept_ticking() const {
        return std::max(longest_gap_, Clock::now() - last_tick_) < watch_.slack();
    }

    asio::io_context io;

private:
    void tick() {
        const Clock::time_point now = Clock::now();
        longest_gap_ = std::max(longest_gap_, now - std::exchange(last_tick_, now));
        timer_.expires_after(1ms);
        timer_.async_wait([this](const std::error_code&) { tick(); });
    }

    Stopwatch watch_;
    asio::steady_timer timer_{io};
    Clock::time_point last_tick_ = Clock::now();
    Clock::duration longest_gap_{0};
};

using Handler = std::function<Coroutine(const Envelope&)>;

inline Coroutine pause_for(Duration length) {
    asio::steady_timer timer{co_await asio::this_coro::executor, length};
    co_await timer.async_wait(use_awaitable);
}

} // namespace consoomer::testing
