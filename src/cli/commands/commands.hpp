#pragma once

#include "arguments.hpp"
#include "cli/terminal/errors.hpp"

#include <stop_token>

// One overload for each command. `stop` is the first SIGTERM or SIGINT.
namespace consoomer::cli {

ExitStatus run(const CheckArguments& arguments, const std::stop_token& stop);
ExitStatus run(const SetupArguments& arguments, const std::stop_token& stop);
ExitStatus run(const RelayArguments& arguments, const std::stop_token& stop);
ExitStatus run(const SendArguments& arguments, const std::stop_token& stop);
ExitStatus run(const ConsumeArguments& arguments, const std::stop_token& stop);
ExitStatus run(const PeekArguments& arguments, const std::stop_token& stop);
ExitStatus run(const MoveArguments& arguments, const std::stop_token& stop);
ExitStatus run(const WorkArguments& arguments, const std::stop_token& stop);
ExitStatus run(const StatsArguments& arguments, const std::stop_token& stop);
ExitStatus run(const FailedArguments& arguments, const std::stop_token& stop);
ExitStatus run(const PurgeArguments& arguments, const std::stop_token& stop);
ExitStatus run(const PruneArguments& arguments, const std::stop_token& stop);
ExitStatus run(const DoctorArguments& arguments, const std::stop_token& stop);

} // namespace consoomer::cli
