#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/messenger/cloud_event.hpp>

#include <any>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string_view>
#include <typeindex>
#include <typeinfo>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {

struct DecodedMessage {
    const void* value = nullptr;
    const std::type_info* type = nullptr;
};

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

/// What a handler may want to know beyond its message. The views live until the handler returns.
struct Context {
    /// As received, with its `ReceivedStamp`, which a synchronous dispatch lacks. The worker settles it.
    Envelope envelope{};
    /// The name of the message's type.
    std::string_view type{};
    std::string_view transport{};
    /// Earlier retries on this transport.
    std::size_t retry_count = 0;
    /// Requested when the worker begins to stop. Finish if you can, or throw `Cancelled`: that gives the message back
    /// at no cost in retries.
    std::stop_token stopping{};
    /// Requested when the handler's `timeout` has passed, or a stopping worker's `shutdown_timeout`. End at once.
    std::stop_token abandoned{};
    /// The attributes of a CloudEvent; null for any other message.
    std::shared_ptr<const CloudEvent> cloud_event{};
    /// For middleware around a batch of several messages, which is given the first one's context: the contexts of
    /// all. Otherwise null.
    const std::vector<Context>* batch = nullptr;
    /// Internal: use `message`, `set` and `get`.
    detail::messaging::DecodedMessage decoded{};
    mutable std::map<std::type_index, std::any> values{};

    /// The decoded message if it is a `Message`, and otherwise null, as it always is for `on_any`.
    template <class Message>
    [[nodiscard]] const Message* message() const noexcept {
        const bool matches = decoded.type != nullptr && *decoded.type == typeid(Message);
        return matches ? static_cast<const Message*>(decoded.value) : nullptr;
    }

    /// Leaves a copyable value for later middleware and the handler, in place of any other of its type. It lasts for
    /// this attempt. Not thread-safe.
    template <class Value>
    void set(Value value) const {
        values.insert_or_assign(typeid(Value), std::any{std::move(value)});
    }

    /// The value of that type that `set` left, or null.
    template <class Value>
    [[nodiscard]] const Value* get() const {
        const auto found = values.find(typeid(Value));
        return found != values.end() ? std::any_cast<Value>(&found->second) : nullptr;
    }
};

/// Runs around each handler, and calls `next` to go on. Returning without calling it counts as handled; what it
/// throws counts as the handler's failure. It runs once around a batch; if it does not call `next` then, the messages
/// are tried singly.
using Middleware = std::function<void(const Context& context, const std::function<void()>& next)>;

} // namespace consoomer::messenger
