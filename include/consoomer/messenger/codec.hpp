#pragma once

#include <consoomer/errors.hpp>
#include <consoomer/export.hpp>

#include <nlohmann/json_fwd.hpp>

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace consoomer::detail::messaging {

using JsonDecoder = std::function<std::shared_ptr<const void>(const nlohmann::json&)>;

/// Throws `InvalidArgument` for a value that `decode_json` would not read back.
CONSOOMER_API std::string encode_json(const nlohmann::json& value);
/// What `decoder` makes of the text. Throws `DecodeError`.
CONSOOMER_API std::shared_ptr<const void> decode_json(std::string_view text, const JsonDecoder& decoder);

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

/// A type that turns a `Message` into a body and back. Its functions are called from many threads at once. An exception
/// from `encode` passes through `dispatch`, and one from `decode` marks the message as undecodable.
template <class Type, class Message>
concept Codec =
    std::move_constructible<Type> && requires(const Type& codec, const Message& message, std::string_view body) {
        { codec.encode(message) } -> std::convertible_to<std::string>;
        { codec.decode(body) } -> std::same_as<Message>;
        { codec.content_type() } -> std::convertible_to<std::string_view>;
    };

/// The codec of a type that is declared without one. It uses the type's `to_json` and `from_json`, and refuses JSON
/// that is nested more than 511 levels deep. Include nlohmann/json.hpp to use it.
template <class Message, class Json = nlohmann::json>
struct JsonCodec {
    [[nodiscard]] static std::string encode(const Message& message) {
        return detail::messaging::encode_json(Json(message));
    }

    [[nodiscard]] static Message decode(std::string_view body) {
        std::shared_ptr<Message> message;
        detail::messaging::decode_json(body, [&message](const Json& document) -> std::shared_ptr<const void> {
            return message = std::make_shared<Message>(document.template get<Message>());
        });
        return std::move(*message);
    }

    [[nodiscard]] static std::string_view content_type() { return "application/json"; }
};

/// A codec for the binary encoding of Protocol Buffers, for a class that `protoc` generated. Your program must link
/// protobuf itself.
template <class Message>
struct ProtobufCodec {
    [[nodiscard]] static std::string encode(const Message& message) {
        std::string body;
        if (!message.IsInitialized() || !message.SerializeToString(&body)) {
            throw InvalidArgument{"cannot encode this " + std::string{message.GetTypeName()} +
                                  ": it lacks a required field, or is above 2 GiB"};
        }
        return body;
    }

    [[nodiscard]] static Message decode(std::string_view body) {
        Message message;
        if (!std::in_range<int>(body.size()) ||
            !message.ParsePartialFromArray(body.data(), static_cast<int>(body.size())) || !message.IsInitialized()) {
            throw DecodeError{"the body is not a whole " + std::string{message.GetTypeName()} + " in protobuf"};
        }
        return message;
    }

    [[nodiscard]] static std::string_view content_type() { return "application/protobuf"; }
};

} // namespace consoomer::messenger
