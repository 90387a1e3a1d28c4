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

/// What a handler can know beyond its message. The string views are valid until the handler returns.
struct Context {
    /// The message as it was received. It has a `ReceivedStamp`, except in a synchronous dispatch. Do not ack it
    /// yourself: the worker does.
    Envelope envelope{};
    /// The name of the message's type.
    std::string_view type{};
    /// The name of the transport that it came from.
    std::string_view transport{};
    /// How often the message has already been retried on this transport.
    std::size_t retry_count = 0;
    /// Requested when the worker begins to stop. Finish the message if you can. Otherwise throw `Cancelled`, which
    /// gives it back without using up a retry.
    std::stop_token stopping{};
    /// Requested when the handler's `timeout` has passed, or the `shutdown_timeout` of a stopping worker. The handler
    /// should then end at once.
    std::stop_token abandoned{};
    /// The attributes, if the message is a CloudEvent. Otherwise it is null.
    std::shared_ptr<const CloudEvent> cloud_event{};
    /// Middleware around a batch of several messages gets the first message's context, and finds the contexts of all of
    /// them here. Otherwise it is null.
    const std::vector<Context>* batch = nullptr;
    /// For the library's own use, like `values`. Call `message`, `set` and `get` instead.
    detail::messaging::DecodedMessage decoded{};
    mutable std::map<std::type_index, std::any> values{};

    /// Returns the decoded message, or null if it is not a `Message`. For `Worker::on_any` it is always null.
    template <class Message>
    [[nodiscard]] const Message* message() const noexcept {
        const bool matches = decoded.type != nullptr && *decoded.type == typeid(Message);
        return matches ? static_cast<const Message*>(decoded.value) : nullptr;
    }

    /// Stores a copyable value for later middleware and for the handler, and replaces any earlier value of the same
    /// type. The value lasts for this attempt only. It is not thread-safe.
    template <class Value>
    void set(Value value) const {
        values.insert_or_assign(typeid(Value), std::any{std::move(value)});
    }

    /// Returns the value of that type that `set` stored, or null.
    template <class Value>
    [[nodiscard]] const Value* get() const {
        const auto found = values.find(typeid(Value));
        return found != values.end() ? std::any_cast<Value>(&found->second) : nullptr;
    }
};

/// Runs around each handler, and calls `next` to go on to it. If it returns without calling `next`, the message counts
/// as handled. If it throws, that counts as a failure of the handler.
///
/// Around a batch it runs only once. If it does not call `next` then, the messages are tried one by one.
using Middleware = std::function<void(const Context& context, const std::function<void()>& next)>;

} // namespace consoomer::messenger
