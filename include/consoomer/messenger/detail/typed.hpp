#pragma once

#include <consoomer/messenger/codec.hpp>
#include <consoomer/messenger/context.hpp>
#include <consoomer/messenger/php.hpp>
#include <consoomer/messenger/stamps.hpp>

#include <nlohmann/json_fwd.hpp>

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

// Where the user's types are erased. `Json` is a parameter so that only files that use a message type need
// nlohmann/json.hpp.
namespace consoomer::detail::messaging {

/// A declared `Codec`.
struct ErasedCodec {
    std::function<std::string(const void* message)> encode{};
    std::function<std::shared_ptr<const void>(std::string_view body)> decode{};
    std::string content_type{};
};

template <class Message, class Codec>
std::shared_ptr<const ErasedCodec> erased_codec(Codec codec) {
    if constexpr (std::same_as<Codec, messenger::JsonCodec<Message>>) {
        return nullptr; // as the default, it needs only the half that is used
    } else {
        const auto shared = std::make_shared<const Codec>(std::move(codec));
        return std::make_shared<const ErasedCodec>(
            ErasedCodec{[shared](const void* message) -> std::string {
                            return shared->encode(*static_cast<const Message*>(message));
                        },
                        [shared](std::string_view body) -> std::shared_ptr<const void> {
                            return std::make_shared<Message>(shared->decode(body));
                        },
                        std::string{std::string_view{shared->content_type()}}});
    }
}

struct Handler {
    /// Empty if the type has no `from_json`.
    JsonDecoder decode{};
    /// For a batch handler, this passes a batch of one.
    std::function<void(const void* message, const messenger::Context&)> call{};
    /// Of the decoded message. Null for a handler of raw envelopes.
    const std::type_info* type = nullptr;
    /// Set by the bus if the type was declared with one, and then used in place of `decode`.
    std::shared_ptr<const ErasedCodec> codec{};
    /// Set for a batch handler. There is one context for each message.
    std::function<void(std::span<const void* const> messages, std::span<const messenger::Context>)> call_batch{};
    /// Set by the bus if the type was declared with `php_properties`.
    std::shared_ptr<const messenger::php::Type> php_type{};
};

template <class Function, class Message>
concept HandlerOf =
    std::invocable<Function&, const Message&> || std::invocable<Function&, const Message&, const messenger::Context&>;

template <class Function, class Message>
concept BatchHandlerOf = std::invocable<Function&, std::span<const Message>> ||
                         std::invocable<Function&, std::span<const Message>, std::span<const messenger::Context>>;

/// Calling it returns an `awaitable`, and runs none of its body.
template <class Function, class Argument>
concept AsioCoroutineOf = requires(std::invoke_result_t<Function&, const Argument&> result) {
    typename decltype(result)::executor_type;
    result.await_ready();
};

/// Passes the context too, if the function takes it.
template <class Function, class Message, class Context>
void call_handler(Function& function, const Message& message, const Context& context) {
    const auto call = [&function](const auto&... arguments) {
        static_assert(std::is_void_v<std::invoke_result_t<Function&, decltype(arguments)...>>,
                      "a handler returns void: return when done, and throw to fail");
        std::invoke(function, arguments...);
    };
    if constexpr (std::invocable<Function&, const Message&, const Context&>) {
        call(message, context);
    } else {
        call(message);
    }
}

/// A handler that decodes, and has nothing to call yet.
template <class Message, class Json = nlohmann::json>
Handler decoder_of() {
    Handler handler{.type = &typeid(Message)};
    if constexpr (requires(const Json& document) { document.template get<Message>(); }) {
        handler.decode = [](const Json& document) -> std::shared_ptr<const void> {
            return std::make_shared<Message>(document.template get<Message>());
        };
    }
    return handler;
}

template <class Message, class Function>
Handler typed_handler(Function function) {
    Handler handler = decoder_of<Message>();
    handler.call = [shared = std::make_shared<Function>(std::move(function))](const void* message,
                                                                              const messenger::Context& context) {
        call_handler(*shared, *static_cast<const Message*>(message), context);
    };
    return handler;
}

/// The messages are copied side by side, since each may yet be tried alone.
template <class Message, class Function>
Handler batch_handler(Function function) {
    using Contexts = std::span<const messenger::Context>;
    const auto shared = std::make_shared<Function>(std::move(function));
    Handler handler = decoder_of<Message>();
    handler.call = [shared](const void* message, const messenger::Context& context) {
        call_handler(*shared, std::span<const Message>{static_cast<const Message*>(message), 1}, Contexts{&context, 1});
    };
    handler.call_batch = [shared](std::span<const void* const> erased, Contexts contexts) {
        std::vector<Message> messages;
        messages.reserve(erased.size());
        for (const void* message : erased) {
            messages.push_back(*static_cast<const Message*>(message));
        }
        call_handler(*shared, std::span<const Message>{messages}, contexts);
    };
    return handler;
}

/// A message that is being dispatched.
struct ErasedMessage {
    const void* value = nullptr;
    const std::type_info* type = nullptr;
    /// Null if the type has no `to_json`.
    void (*to_json)(const void* value, nlohmann::json& document) = nullptr;
};

template <class Message, class Json = nlohmann::json>
ErasedMessage erased_message(const Message& message) {
    ErasedMessage erased{&message, &typeid(Message)};
    if constexpr (requires { Json(message); }) {
        erased.to_json = [](const void* value, Json& document) {
            document = Json(*static_cast<const Message*>(value));
        };
    }
    return erased;
}

/// The stamps of one dispatch.
struct DispatchStamps {
    std::optional<DelayStamp> delay{};
    std::optional<PriorityStamp> priority{};
    std::optional<AmqpStamp> amqp{};
    std::optional<messenger::TransportNamesStamp> transports{};
    Headers headers{};
    std::stop_token stop{};

    void add(DelayStamp stamp) { delay = stamp; }
    void add(PriorityStamp stamp) { priority = stamp; }
    void add(AmqpStamp stamp) { amqp = std::move(stamp); }
    void add(messenger::TransportNamesStamp stamp) { transports = std::move(stamp); }
    void add(messenger::HeaderStamp stamp) { headers.set(std::move(stamp.name), std::move(stamp.value)); }
    void add(std::stop_token token) { stop = std::move(token); }
};

template <class Stamp>
concept DispatchStamp = requires(DispatchStamps stamps, Stamp stamp) { stamps.add(std::move(stamp)); };

} // namespace consoomer::detail::messaging
