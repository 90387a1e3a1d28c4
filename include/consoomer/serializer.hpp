#pragma once

#include <consoomer/envelope.hpp>

#include <type_traits>
#include <utility>

namespace consoomer {

/// A type that turns envelopes into your own messages. Its `decode(envelope)` returns a message, or throws
/// `DecodeError` if the envelope can never be read.
template <class T>
concept Serializer = requires(T& serializer, const Envelope& envelope) {
    requires !std::is_void_v<decltype(serializer.decode(envelope))>;
};

/// A decoded message, with the envelope that you pass to `ack()`, `reject()` or `requeue()`.
template <class Message>
struct Decoded {
    Message message{};
    Envelope envelope{};
};

template <Serializer S>
using DecodedBy = Decoded<std::remove_cvref_t<decltype(std::declval<S&>().decode(std::declval<const Envelope&>()))>>;

} // namespace consoomer
