#pragma once

#include <consoomer/messenger/context.hpp>
#include <consoomer/messenger/stamps.hpp>

#include <nlohmann/json_fwd.hpp>

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

// Where the user's types are erased. `Json` is a parameter so that only files that use a message type need
// nlohmann/json.hpp.
namespace consoomer::detail::messaging {

struct Handler {
    /// Empty for a handler of raw envelopes.
    std::function<std::shared_ptr<const void>(const nlohmann::json&)> decode{};
    std::function<void(const void* message, const messenger::Context&)> call{};
};

template <class Function, class Message>
concept HandlerOf =
    std::invocable<Function&, const Message&> || std::invocable<Function&, const Message&, const messenger::Context&>;

template <class Function, class... Arguments>
void call_handler(Function& function, const Arguments&... arguments) {
    static_assert(std::is_void_v<std::invoke_result_t<Function&, const Arguments&...>>,
                  "a handler returns void: return when done, and throw to fail");
    std::invoke(function, arguments...);
}

template <class Message, class Function, class Json = nlohmann::json>
Handler typed_handler(Function function) {
    return {[](const Json& document) -> std::shared_ptr<const void> {
                return std::make_shared<Message>(document.template get<Message>());
            },
            [shared = std::make_shared<Function>(std::move(function))](const void* erased,
                                                                       const messenger::Context& context) {
                const auto& message = *static_cast<const Message*>(erased);
                if constexpr (std::invocable<Function&, const Message&, const messenger::Context&>) {
                    call_handler(*shared, message, context);
                } else {
                    call_handler(*shared, message);
                }
            }};
}

template <class Message, class Json = nlohmann::json>
Json to_json_value(const Message& message) {
    return Json(message);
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
