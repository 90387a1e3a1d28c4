#pragma once

#include "handler_slot.hpp"
#include "scheduler.hpp"

#include <span>

namespace consoomer::detail::messaging {

Timeout timeout_error(Duration timeout);

/// Decodes messages, calls the middleware and the handler, and then settles them, puts them back for a retry in place,
/// or passes them to the redeliverer. Thread-safe.
class MessageProcessor {
public:
    MessageProcessor(WorkerState& worker, const HandlerTable& handlers, Scheduler& scheduler, Redeliverer& redeliverer,
                     std::stop_token stopping, std::stop_token abandoned)
        : worker_{worker}, handlers_{handlers}, scheduler_{scheduler}, redeliverer_{redeliverer},
          stopping_{std::move(stopping)}, abandoned_{std::move(abandoned)} {}

    /// The token given to `run`, before any message is processed. A handler can see its stop before `stopping` follows.
    void set_run_token(std::stop_token stop) noexcept { run_token_ = std::move(stop); }

    /// Makes the call whose messages are in the slot. Says how many have had their attempt, as those of a failed batch
    /// have not.
    std::size_t process(HandlerSlot& slot);

    /// Fails the messages of a handler that is still running. It never waits on a server.
    void fail_overdue(std::span<const Job> jobs, Duration timeout);

private:
    using Settler = HandlerSlot::Settler;

    struct Decoded {
        MessageInfo info{};
        const HandlerTable::Entry* entry = nullptr;
        std::shared_ptr<const void> message{};
        /// The job's envelope with its body, if its transport has handed out only a claim check.
        std::optional<Envelope> loaded{};
    };

    struct Attempt {
        std::optional<Clock::time_point> started{};
        bool reached_handler = false;
        std::exception_ptr exception{};
        bool about_another = false;
    };

    std::size_t process_one(HandlerSlot& slot);
    std::size_t process_batch(HandlerSlot& slot);
    [[nodiscard]] Envelope load_parked_body(const Job& job) const;
    [[nodiscard]] bool is_rejected_redelivery(const Job& job) const;
    void decode(const Job& job, Decoded& decoded) const;
    [[nodiscard]] messenger::Context context_for(const Job& job, const Decoded& decoded) const;
    template <class Call>
    void attempt_call(HandlerSlot& slot, const HandlerPolicy& policy, std::span<messenger::Context> contexts,
                      Attempt& attempt, const Call& call);
    template <class Call>
    void call_through_middleware(const messenger::Context& context, std::size_t depth, const Call& call) const;
    std::size_t conclude(HandlerSlot& slot, std::span<const Decoded> decoded, const Attempt& attempt);

    void try_singly(std::span<const Job> jobs);
    void settle_handled(const Job& job, const MessageInfo& info);
    void settle_failed(const Job& job, const MessageInfo& info, HandlerFailure failure, Settler settler);
    bool retry_in_place(const Job& job, const MessageInfo& info, const HandlerFailure& failure,
                        std::chrono::milliseconds delay);

    WorkerState& worker_;
    const HandlerTable& handlers_;
    Scheduler& scheduler_;
    Redeliverer& redeliverer_;
    std::stop_token stopping_;
    std::stop_token abandoned_;
    std::stop_token run_token_;
};

} // namespace consoomer::detail::messaging
