#pragma once

#include <consoomer/detail/async/async_operation.hpp>
#include <consoomer/messenger/bus.hpp>

#include <memory>
#include <utility>

namespace consoomer::detail::messaging {

/// All of an asynchronous bus that does not depend on Asio. Thread-safe.
class CONSOOMER_API AsyncDispatcher {
public:
    AsyncDispatcher(const messenger::Bus& bus, std::shared_ptr<OperationRegistry> registry);

    /// The `Begin` of a dispatch.
    Canceller dispatch(AsyncOperation& operation, const ErasedMessage& message, DispatchStamps stamps) const;
    /// Lets go of the bus in the background, once the open dispatches have ended.
    void dispose() const noexcept;

private:
    struct State;
    std::shared_ptr<State> state_;
    std::shared_ptr<OperationRegistry> registry_;
};

/// Dispatches messages through a `Bus` from a program that runs on Asio. It is thread-safe, and its operation follows
/// the rules of `AsyncTransport`.
template <class Launcher>
class AsyncBus {
public:
    using executor_type = decltype(Launcher::executor);

    /// It shares the bus's types, routes, middleware and connections.
    AsyncBus(executor_type executor, const messenger::Bus& bus)
        : launcher_{std::move(executor)}, dispatcher_{bus, launcher_.registry} {}
    AsyncBus(const AsyncBus&) = delete;
    AsyncBus& operator=(const AsyncBus&) = delete;

    /// Open dispatches go on. If this held the last copy of the bus, the bus disconnects in the background.
    ~AsyncBus() { dispatcher_.dispose(); }

    [[nodiscard]] executor_type get_executor() const noexcept { return launcher_.executor; }

    /// Dispatches a message. The stamps of `Bus::dispatch` come after it, and the completion token last. It completes
    /// as `void(std::exception_ptr)` once every transport of the route has confirmed or committed its copy, or has
    /// failed.
    ///
    /// Middleware, the encoding and a synchronous handler run when the operation starts, so a middleware's `next`
    /// returns before the confirm. Database clients can only block, so this object has one thread that writes to SQL
    /// transports, in order.
    template <class Message, class... StampsAndToken>
    auto async_dispatch(Message message, StampsAndToken&&... rest) {
        return gather(std::make_shared<const Message>(std::move(message)), {}, std::forward<StampsAndToken>(rest)...);
    }

private:
    template <class Message, class Next, class... Rest>
    auto gather(std::shared_ptr<const Message> message, DispatchStamps stamps, Next&& next, Rest&&... rest) {
        if constexpr (DispatchStamp<std::decay_t<Next>>) {
            stamps.add(std::forward<Next>(next));
            return gather(std::move(message), std::move(stamps), std::forward<Rest>(rest)...);
        } else {
            static_assert(sizeof...(Rest) == 0, "the stamps come first, and the completion token last");
            return launcher_.template launch<void>(
                [dispatcher = dispatcher_, message = std::move(message),
                 stamps = std::move(stamps)](AsyncOperation& operation) {
                    return dispatcher.dispatch(operation, erased_message(*message), stamps);
                },
                std::forward<Next>(next));
        }
    }

    template <class Message>
    auto gather(std::shared_ptr<const Message> message, DispatchStamps stamps) {
        return gather(std::move(message), std::move(stamps), typename Launcher::DefaultCompletionToken{});
    }

    Launcher launcher_;
    AsyncDispatcher dispatcher_;
};

} // namespace consoomer::detail::messaging
