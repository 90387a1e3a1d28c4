#include "cli/commands/commands.hpp"
#include "cli/commands/target.hpp"
#include "cli/terminal/console.hpp"
#include "platform/cli/arguments.hpp"

#include <consoomer/stop_on_signal.hpp>

namespace consoomer::cli {
namespace {

ExitStatus run(const HelpArguments& arguments, const std::stop_token& stop) {
    print_out(arguments.text, stop);
    return ExitStatus::done;
}

ExitStatus run_program(std::vector<std::string> words) {
    try {
        platform::prepare_process();
        const StopOnSignal signals;
        return std::visit([&signals](const auto& arguments) { return run(arguments, signals.token()); },
                          parse_command_line(std::move(words)));
    } catch (const OutputClosed&) {
        return ExitStatus::done;
    } catch (const UsageError& error) {
        note(error.what());
        return ExitStatus::usage;
    } catch (const InvalidArgument& error) {
        note(error.what());
        return ExitStatus::usage;
    } catch (const std::exception& error) {
        note(with_next_step(error));
        return ExitStatus::failed;
    }
}

} // namespace
} // namespace consoomer::cli

int main(int argc, char** argv) {
    return static_cast<int>(consoomer::cli::run_program(consoomer::detail::platform::program_arguments(argc, argv)));
}
