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

/// Sends one dispatch to these transports, whatever the routing says.
struct TransportNamesStamp {
    std::vector<std::string> names{};
};

/// Adds a header to one dispatch. PHP keeps it through a retry on AMQP, and loses it when it writes a table row.
struct HeaderStamp {
    std::string name{};
    Field value{};
};

/// One failure.
struct ErrorDetails {
    /// The C++ type, or the PHP class.
    std::string exception_class{};
    std::string message{};
    bool operator==(const ErrorDetails&) const = default;
};

/// What a received or stored message says about itself, in whichever format. The texts come from the
/// message, so escape them before showing them.
struct History {
    /// Empty if it has none. One that comes from a routing key or `type_from` may show only once the message is parked.
    std::string type{};
    /// Retries on the transport that it is on now.
    std::size_t retry_count = 0;
    /// When it was last retried or parked, in RFC 3339; empty if never.
    std::string failed_at{};
    /// The latest failure.
    std::optional<ErrorDetails> error{};
    /// The transport that it first gave up on; empty if it never did.
    std::string original_transport{};
    /// Its queue there, or the queue that dead-lettered it; empty if PHP parked it.
    std::string original_queue{};
};

/// Reads what it can, and leaves out what is malformed.
[[nodiscard]] CONSOOMER_API History history_of(const Envelope& envelope);

/// A copy of a failed message that starts afresh: with no retry count and no mark of a failure transport. Its payload,
/// other headers and errors stay, the errors cut if a broker would refuse their size, and its routing key as an
/// `AmqpStamp`. It is not a delivery, so settle the original. `Bus::send_back` sends such a copy.
/// Headers that were packed into its body when it was parked are put back.
/// Throws `InvalidArgument` for a message whose packed headers or PHP format are malformed,
/// and for one whose signature covers these marks, which only `send_back` can sign again.
[[nodiscard]] CONSOOMER_API Envelope with_fresh_count(const Envelope& failed);

} // namespace consoomer::messenger
