#pragma once

#include "target.hpp"

#include <consoomer/sql/outbox.hpp>

namespace consoomer::cli {

/// The database of an SQL target, for an outbox or an inbox. A transport of a config lends its database, and not its
/// table. Throws a `UsageError` for a RabbitMQ target.
sql::Options database_of(const Target& target);

/// The outbox that is set up in the target's database, if there is one.
std::optional<sql::Outbox> existing_outbox(const Target& target, const std::stop_token& stop);

/// For `failed --outbox`: the table of the rows that a relay has set aside.
Target set_aside_rows_of(const Resolver& resolver, const FailedArguments& arguments);

/// Says so if that outbox has rows set aside, which `failed` shows only with `--outbox`.
void point_to_set_aside(const Target& target, const std::stop_token& stop);

/// `setup` with `--outbox` or `--inbox`.
void set_up_outbox_and_inbox(const SetupArguments& arguments, const std::stop_token& stop);

} // namespace consoomer::cli
