#pragma once

#include <consoomer/envelope.hpp>

namespace consoomer::detail::messaging {

/// The message that `packed_metadata` began this one's body for, with its routing key as an `AmqpStamp`. Integers come
/// back with 64 bits, and text that is not UTF-8 as `Bytes`. Throws `InvalidArgument` if that line is malformed.
Envelope unpacked(const Envelope& packed);

} // namespace consoomer::detail::messaging
