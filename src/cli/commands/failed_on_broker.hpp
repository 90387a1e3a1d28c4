#pragma once

#include "arguments.hpp"
#include "cli/terminal/errors.hpp"
#include "target.hpp"

#include <stop_token>

namespace consoomer::cli {

/// `failed` for a target on RabbitMQ.
ExitStatus run_failed_on_broker(Resolver& resolver, const Target& target, const FailedArguments& arguments,
                                const std::stop_token& stop);

} // namespace consoomer::cli
