#pragma once

#include <consoomer/envelope.hpp>

#include <string>
#include <string_view>

// A whole message as one line of JSON, which `consume` and `peek` write and `send` reads.
namespace consoomer::cli {

/// Sets `headers`, `properties`, and `header_types` if JSON would lose the AMQP type of a header.
void set_headers_and_properties(Table& object, const Envelope& envelope);

std::string message_to_json(const Envelope& envelope, const ReceivedStamp& received);

/// Its `ReceivedStamp` has the queue, the exchange and the routing key. Throws `InvalidArgument`, naming what is wrong.
Envelope message_from_json(std::string_view line);

} // namespace consoomer::cli
