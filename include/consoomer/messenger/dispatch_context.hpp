#pragma once

#include <consoomer/messenger/detail/typed.hpp>

#include <functional>
#include <string_view>
#include <typeinfo>
#include <utility>

namespace consoomer::messenger {

/// What middleware sees of a dispatch, before the message is encoded. It is valid until the middleware returns.
class DispatchContext {
public:
    /// The name that the message's type was declared with.
    [[nodiscard]] std::string_view type() const noexcept { return type_; }

    /// Returns the message, or null if it is not a `Message`.
    template <class Message>
    [[nodiscard]] const Message* message() const noexcept {
        return *message_.type == typeid(Message) ? static_cast<const Message*>(message_.value) : nullptr;
    }

    /// The headers that have been added with a `HeaderStamp` so far.
    [[nodiscard]] const Headers& headers() const noexcept { return stamps_.headers; }

    /// Adds any stamp that `Bus::dispatch` takes, and replaces an earlier one of the same kind.
    template <detail::messaging::DispatchStamp Stamp>
    void add(Stamp stamp) {
        stamps_.add(std::move(stamp));
    }

private:
    friend class Bus;
    DispatchContext(std::string_view type, detail::messaging::ErasedMessage message,
                    detail::messaging::DispatchStamps stamps)
        : type_{type}, message_{message}, stamps_{std::move(stamps)} {}

    std::string_view type_;
    detail::messaging::ErasedMessage message_;
    detail::messaging::DispatchStamps stamps_;
};

/// Runs around each dispatch, on the dispatching thread, and calls `next` to send the message. If it returns without
/// calling `next`, nothing is sent. Its exceptions pass through `dispatch`.
using DispatchMiddleware = std::function<void(DispatchContext& dispatch, const std::function<void()>& next)>;

} // namespace consoomer::messenger
