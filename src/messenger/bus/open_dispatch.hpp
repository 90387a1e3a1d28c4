#pragma once

#include "common/callback_thread.hpp"
#include <consoomer/messenger/detail/backend.hpp>

#include <memory>
#include <mutex>

namespace consoomer::detail::messaging {

/// A dispatch that does not wait: its copies are all begun at once, and it ends with the last. Thread-safe.
class OpenDispatch : public std::enable_shared_from_this<OpenDispatch> {
public:
    /// `blocking_sends` serves the backends that can only block, and must outlive `end_part`.
    OpenDispatch(CallbackThread& blocking_sends, Callback done)
        : blocking_sends_{&blocking_sends}, done_{std::move(done)} {}

    /// `advice` is added to the text of an `Unroutable`.
    void send(Backend& backend, Envelope envelope, std::string advice);
    /// For each copy, and once more when all have been begun.
    void end_part(std::exception_ptr failure);

    void cancel();
    void cancel_on(const std::stop_token& stop);

private:
    [[nodiscard]] Canceller queue_blocking_send(Backend& backend, Envelope envelope, const Callback& done);

    CallbackThread* blocking_sends_;
    std::stop_source stop_;
    std::optional<std::stop_callback<Canceller>> on_callers_stop_;
    std::mutex mutex_;
    Callback done_;
    std::size_t open_parts_ = 1;
    std::exception_ptr failure_;
    std::vector<Canceller> cancellers_;
};

/// Throws the failure, with `advice` added if it is an `Unroutable`.
[[noreturn]] void throw_with_advice(const std::exception_ptr& failure, const std::string& advice);

} // namespace consoomer::detail::messaging
