#pragma once

#include "target.hpp"

#include <optional>
#include <stop_token>
#include <string>

// Sending a message on as it is, for `send --json` and `move`.
namespace consoomer::cli {

/// It goes to the one queue of `target`, or to the one of its old queue's name. Otherwise, or with a `routing_key`, it
/// goes to the exchange, which may copy it to other queues. Throws `InvalidArgument` if it is above `max_body_bytes`.
Envelope copy_for(const Options& target, const Envelope& message, const std::optional<std::string>& routing_key = {});
Envelope copy_for_table(const Envelope& message);

/// Whether `copy_for` leaves out its `user_id`, which the broker takes only from that user.
bool loses_user_id(const Options& target, const Envelope& message);
void warn_of_lost_user_id();

/// With `auto_setup`, sets the target up if a queue is missing. Queues that exist may have any arguments.
void create_missing_queues(Transport& transport, const std::stop_token& stop);

} // namespace consoomer::cli
