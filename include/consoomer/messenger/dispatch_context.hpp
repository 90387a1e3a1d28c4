#pragma once

#include <consoomer/messenger/detail/typed.hpp>

#include <functional>
#include <string_view>
#include <typeinfo>
#include <utility>

namespace consoomer::messenger {

/// One dispatch, before its message is encoded. It lives until the middleware returns.
class DispatchContext {
public:
    /// The declared name.
    [[nodiscard]] std::string_view type() const noexcept { return type_; }

    /// The message if it is a `Message`, or else null.
    template <class Message>
    [[nodiscard]] const Message* message() const noexcept {
        return *message_.type == typeid(Message) ? static_cast<const Message*>(message_.value) : nullptr;
    }

    /// What the `HeaderStamp`s have set so far.
    [[nodiscard]] const Headers& headers() const noexcept { return stamps_.headers; }

    /// Adds any stamp that `Bus::dispatch` takes, in place of an earlier one of its kind.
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

/// Runs around each dispatch, on the dispatching thread, and calls `next` to send. Returning without calling it sends
/// nothing; what it throws leaves `dispatch`.
using DispatchMiddleware = std::function<void(DispatchContext& dispatch, const std::function<void()>& next)>;

} // namespace consoomer::messenger
