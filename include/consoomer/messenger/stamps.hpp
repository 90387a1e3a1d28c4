#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>
#include <consoomer/field.hpp>
#include <consoomer/stamps.hpp>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace consoomer::messenger {

/// Sends one message to these transports, whatever the routing says.
struct TransportNamesStamp {
    std::vector<std::string> names{};
};

/// Adds a header to one message. PHP keeps the header when it retries the message on AMQP, but loses it when it writes
/// the message to a table.
struct HeaderStamp {
    std::string name{};
    Field value{};
};

/// The exception with which a handler failed.
struct ErrorDetails {
    /// The C++ type, or the PHP class.
    std::string exception_class{};
    std::string message{};
    bool operator==(const ErrorDetails&) const = default;
};

/// What a received or stored message says about its type and its failures, in any format. These texts come from the
/// message, so escape them before you show them.
struct History {
    /// It is empty if the message names no type. A type that comes from the routing key or from `type_from` may appear
    /// only after the message has been moved to a failure transport.
    std::string type{};
    /// How often the message has been retried on the transport that it is on now. It starts again at 0 when the message
    /// is moved to a failure transport.
    std::size_t retry_count = 0;
    /// When it was last retried or moved to a failure transport, in RFC 3339. It is empty if that never happened.
    std::string failed_at{};
    /// The latest failure.
    std::optional<ErrorDetails> error{};
    /// The first transport on which the message failed for good. It is empty if there is none.
    std::string original_transport{};
    /// The message's queue on that transport, or the queue that dead-lettered it. It is empty if PHP moved the message.
    std::string original_queue{};
};

/// Reads the history of a message. It leaves out whatever is malformed.
[[nodiscard]] CONSOOMER_API History history_of(const Envelope& envelope);

/// Returns a copy of a failed message that starts again, without its retry count and without the mark of a failure
/// transport. `Bus::send_back` sends such a copy. The copy is a new message, so you must still settle the original.
///
/// It keeps the payload, the other headers and the errors, which are shortened if a broker would refuse their size. It
/// keeps the routing key as an `AmqpStamp`. Headers that were packed into the body when the message failed are put
/// back.
///
/// Throws `InvalidArgument` if the packed headers or the PHP format are malformed. It also does so if a signature
/// covers the retry count or the mark, because only `Bus::send_back` can sign the message again.
[[nodiscard]] CONSOOMER_API Envelope with_fresh_count(const Envelope& failed);

} // namespace consoomer::messenger
