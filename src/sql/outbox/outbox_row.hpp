#pragma once

#include "sql/queue/codec.hpp"

#include <consoomer/errors.hpp>
#include <consoomer/messenger/encoded_message.hpp>
#include <consoomer/sql/row.hpp>

// Between messages and the rows of an outbox, without I/O.
namespace consoomer::sql::detail {

using RoutedEnvelope = messenger::EncodedMessage::Copy;

/// The columns as text. One that is empty is not given.
struct OutboxRow {
    std::string message_id{};
    Columns columns{};
    std::string routing_key{};
    std::string transport{};
    std::string queue{};
    /// "1" or "0".
    std::string mandatory{};
    std::string delay_ms = "0";
};

struct NewOutboxRow {
    OutboxRow row{};
    /// The message's own, which the column cannot always hold.
    std::string message_id{};
};

/// Throws `InvalidArgument` for a message that no broker could take.
NewOutboxRow outbox_row_for(const RoutedEnvelope& message);

/// Throws `InvalidArgument` for a row that another program has written wrongly.
RoutedEnvelope message_in(const OutboxRow& row);

/// The row as the table of failed messages holds it, with the error and the route in its headers. It takes any row.
Columns as_set_aside(const OutboxRow& row, std::string_view error_class, std::string_view error, Seconds now);
/// Undoes that. Throws `InvalidArgument` if the row's headers were not JSON.
RoutedEnvelope message_set_aside(const Envelope& envelope);

} // namespace consoomer::sql::detail
