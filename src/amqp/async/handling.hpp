#pragma once

#include <consoomer/detail/async/async_consumer.hpp>
#include <consoomer/tracing.hpp>

namespace consoomer::detail {

/// What a coroutine handler has sent while it handles one message. Thread-safe.
class Handling : public std::enable_shared_from_this<Handling> {
public:
    Handling(const AsyncCore& transport, std::optional<TraceContext> trace)
        : transport_{&transport}, trace_{std::move(trace)} {}

    /// That of the handler that this thread is running, if its message came from `transport`.
    [[nodiscard]] static Handling* current(const AsyncCore& transport) noexcept;
    [[nodiscard]] const TraceContext* trace() const noexcept { return trace_ ? &*trace_ : nullptr; }

    /// Each send needs one `end_send`. With `told`, a handler that is still running hears of the failure.
    void begin_send();
    void end_send(const std::exception_ptr& failure, bool told);

    /// The handler has ended. Whether its sends have too.
    [[nodiscard]] bool end_handler();
    /// Calls `done` when they have.
    void when_sends_end(Callback done);
    /// Calls that now.
    void stop_waiting();
    /// Why the message must not be acked; empty if it may.
    [[nodiscard]] std::string objection() const;

private:
    const AsyncCore* transport_;
    std::optional<TraceContext> trace_;
    mutable std::mutex mutex_;
    std::size_t open_sends_ = 0;
    bool handler_ended_ = false;
    std::string failure_;
    Callback sends_ended_;
};

/// The text of what was thrown.
[[nodiscard]] std::string what_of(const std::exception_ptr& thrown);

} // namespace consoomer::detail
