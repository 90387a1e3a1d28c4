#pragma once

#include <consoomer/envelope.hpp>

#include <type_traits>
#include <utility>

namespace consoomer {

/// Turns envelopes into your messages: `decode(envelope)` returns one, or throws `DecodeError` for one that can never
/// be read.
template <class T>
concept Serializer = requires(T& serializer, const Envelope& envelope) {
    requires !std::is_void_v<decltype(serializer.decode(envelope))>;
};

/// A decoded message, and the envelope to settle it with.
template <class Message>
struct Decoded {
    Message message{};
    Envelope envelope{};
};

template <Serializer S>
using DecodedBy = Decoded<std::remove_cvref_t<decltype(std::declval<S&>().decode(std::declval<const Envelope&>()))>>;

} // namespace consoomer
