#pragma once

#include "scheduler.hpp"

namespace consoomer::detail::messaging {

/// What one thread is handling, for giving it back if the handler does not end. Thread-safe.
class HandlerSlot {
public:
    std::optional<Taken> exchange(std::optional<Taken> next) {
        const std::lock_guard lock{mutex_};
        return std::exchange(taken_, std::move(next));
    }

private:
    std::mutex mutex_;
    std::optional<Taken> taken_;
};

/// Decodes a message, calls the middleware and the handler, and settles it or passes it to the redeliverer.
/// Thread-safe.
class MessageProcessor {
public:
    MessageProcessor(WorkerState& worker, const Handlers& handlers, Redeliverer& redeliverer, std::stop_token stopping,
                     std::stop_token abandoned)
        : worker_{worker}, handlers_{handlers}, redeliverer_{redeliverer}, stopping_{std::move(stopping)},
          abandoned_{std::move(abandoned)} {}

    void process(HandlerSlot& slot, const Taken& taken);

private:
    [[nodiscard]] const Handler* handler_for(std::string_view type) const;
    void call(const Handler& handler, const void* message, const messenger::Context& context, std::size_t depth) const;
    void settle_handled(const Taken& taken, const MessageInfo& info);
    void settle_failed(const Taken& taken, const MessageInfo& info, HandlerFailure failure, bool given_back);

    WorkerState& worker_;
    const Handlers& handlers_;
    Redeliverer& redeliverer_;
    std::stop_token stopping_;
    std::stop_token abandoned_;
};

} // namespace consoomer::detail::messaging
