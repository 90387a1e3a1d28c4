#include "cli/terminal/console.hpp"
#include "cli/terminal/json.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"
#include "monitoring.hpp"
#include "platform/cli/child_process.hpp"
#include "target.hpp"
#include "values.hpp"

#include <consoomer/messenger/worker.hpp>
#include <consoomer/retry_policy.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <system_error>

namespace consoomer::cli {

/// Its name is the error class of a failed message, so it is not in the unnamed namespace.
struct CommandFailed : std::runtime_error {
    using std::runtime_error::runtime_error;
};

namespace {

using platform::ChildRequest;
using platform::ChildResult;

/// The exit status that says that no retry can help, by the convention of sysexits.h.
constexpr int data_error = 65;
/// Linux refuses to start a program with a variable of 128 KiB.
constexpr std::size_t longest_variable = std::size_t{64} << 10U;

/// If they are too long for a variable, the largest are left out.
std::string headers_as_json(const Headers& headers) {
    if (std::string json = to_json(headers); json.size() <= longest_variable) {
        return json;
    }
    std::multimap<std::size_t, const TableEntry*> by_size;
    for (const TableEntry& header : headers) {
        by_size.emplace(to_json(Table{header}).size(), &header); // Its two braces allow for a comma.
    }
    std::vector<TableEntry> kept;
    std::size_t total = 0;
    for (const auto& [size, header] : by_size) {
        total += size;
        if (total > longest_variable) {
            break;
        }
        kept.push_back(*header);
    }
    return to_json(Table{std::move(kept)});
}

std::map<std::string, std::string> environment_of(const messenger::Context& context) {
    const Envelope& envelope = context.envelope;
    const ReceivedStamp& received = *envelope.stamp<ReceivedStamp>();
    const Properties& properties = envelope.properties();
    std::map<std::string, std::string> variables{
        {"CONSOOMER_TYPE", std::string{context.type}},
        {"CONSOOMER_TRANSPORT", std::string{context.transport}},
        {"CONSOOMER_QUEUE", received.queue},
        {"CONSOOMER_ROUTING_KEY", received.routing_key},
        {"CONSOOMER_RETRY_COUNT", std::to_string(context.retry_count)},
        {"CONSOOMER_REDELIVERED", received.redelivered ? "1" : "0"},
        {"CONSOOMER_MESSAGE_ID", properties.message_id.value_or("")},
        {"CONSOOMER_CORRELATION_ID", properties.correlation_id.value_or("")},
        {"CONSOOMER_CONTENT_TYPE", properties.content_type.value_or("")},
        {"TRACEPARENT", std::string{envelope.headers().text("traceparent").value_or("")}},
        {"TRACESTATE", std::string{envelope.headers().text("tracestate").value_or("")}}};
    for (auto& [name, value] : variables) {
        constexpr std::size_t longest = 4096;
        value = escaped(std::string_view{value}.substr(0, longest));
    }
    variables["CONSOOMER_HEADERS"] = headers_as_json(envelope.headers());
    return variables;
}

/// Returns to ack, and throws what the worker is to do otherwise.
void act_on(const ChildResult& result) {
    using End = ChildResult::End;
    const std::string last_error_line = result.last_error_line.empty() ? "" : ": " + result.last_error_line;
    switch (result.end) {
    case End::stopped:
        throw Cancelled{"the command was ended because the worker is stopping"};
    case End::timed_out:
        throw CommandFailed{"ran longer than --command-timeout" + last_error_line};
    case End::signalled:
        throw CommandFailed{fmt::format("killed by signal {}{}", result.code, last_error_line)};
    case End::exited:
        break;
    }
    if (result.code == data_error) {
        throw messenger::Unrecoverable{fmt::format("exit {}{}", result.code, last_error_line)};
    }
    if (result.code != 0) {
        throw CommandFailed{fmt::format("exit {}{}", result.code, last_error_line)};
    }
}

std::string path_of_command(const std::string& name) {
    if (auto path = platform::find_program(name)) {
        return std::move(*path);
    }
    throw UsageError{"COMMAND " + mentioned(name) +
                     (name.find('/') != std::string::npos
                          ? " is not an executable file; check the path, and chmod +x it"
                          : " is not in PATH; give its path, or for a shell line: -- sh -c '...'")};
}

/// The handler of every message.
class CommandRunner {
public:
    CommandRunner(const WorkArguments& arguments, const WorkerTargets& targets, messenger::Worker& worker,
                  std::stop_token stop)
        : model_{.path = path_of_command(arguments.command.front()),
                 .arguments = arguments.command,
                 .timeout = arguments.command_timeout},
          worker_{&worker}, stop_{std::move(stop)} {
        for (const std::string& name : targets.transports) {
            if (targets.bus.describe(name).format == messenger::Format::php) {
                php_transports_.insert(name);
            }
        }
    }

    void handle(const messenger::Context& context) {
        ChildRequest request = model_;
        request.environment = environment_of(context);
        request.input = context.envelope.body();
        std::string json;
        if (php_transports_.contains(context.transport)) {
            json = messenger::php::message_as_json(context.envelope).value_or("");
            request.input = json;
            request.environment["CONSOOMER_CONTENT_TYPE"] = "application/json";
        }
        const ChildResult result = run_or_stop(request, context.abandoned);
        if (platform::stdout_is_closed()) { // Every command that prints would fail from now on.
            worker_->stop();
            if (result.code != 0) {
                throw Cancelled{"stdout was closed"};
            }
        }
        // systemd signals every process of a service by default, and the command may get its signal before we do.
        if (result.was_told_to_stop() && !detail::sleep_unless_stopped(std::chrono::milliseconds{250}, stop_)) {
            throw Cancelled{"the command was stopped together with the worker"};
        }
        act_on(result);
    }

    void throw_if_unusable() const {
        const std::lock_guard lock{mutex_};
        if (unusable_) {
            throw UsageError{*unusable_ + "; a script needs a #! line that names an installed program, with no CR at "
                                          "its end. The messages were given back with their retries unused, though a "
                                          "quorum queue counts that towards its delivery limit"};
        }
    }

private:
    /// A program that cannot start would use up the retries of every message in the queue.
    ChildResult run_or_stop(const ChildRequest& request, const std::stop_token& abandoned) {
        try {
            return platform::run_child(request, abandoned);
        } catch (const std::system_error& error) {
            if (error.code() != std::errc::no_such_file_or_directory && error.code() != std::errc::permission_denied &&
                error.code() != std::errc::executable_format_error) {
                throw;
            }
            const std::lock_guard lock{mutex_};
            unusable_ = error.what();
            worker_->stop();
            throw Cancelled{error.what()};
        }
    }

    ChildRequest model_;
    /// Their messages are given to the command as JSON.
    std::set<std::string, std::less<>> php_transports_;
    messenger::Worker* worker_;
    std::stop_token stop_;
    mutable std::mutex mutex_;
    std::optional<std::string> unusable_;
};

/// A command that passes its timeout is killed, so one that still runs a minute later cannot be.
ProbeOptions probe_options_of(const WorkArguments& arguments) {
    if (arguments.stuck_after) {
        return {.stuck_after = *arguments.stuck_after};
    }
    if (arguments.command_timeout) {
        return {.stuck_after = *arguments.command_timeout + std::chrono::minutes{1}};
    }
    return {};
}

/// Empty if no order is asked for.
std::function<std::optional<std::string>(const Envelope&)> order_key_of(const WorkArguments& arguments) {
    if (!arguments.order_by) {
        return {};
    }
    if (arguments.order_by->empty()) {
        throw UsageError{"--order-by takes the name of a header, as in --order-by account"};
    }
    return [header = *arguments.order_by](const Envelope& envelope) {
        const Field* value = envelope.headers().find(header);
        return value != nullptr ? std::optional{to_text(*value)} : std::nullopt;
    };
}

messenger::WorkerOptions options_of(const WorkArguments& arguments, const WorkerTargets& targets) {
    messenger::WorkerOptions options{.transports = targets.transports,
                                     .threads = static_cast<std::size_t>(arguments.threads.value_or(1)),
                                     .message_limit = static_cast<std::size_t>(arguments.limit.value_or(0)),
                                     .order_by = order_key_of(arguments)};
    if (arguments.time_limit) {
        options.time_limit = *arguments.time_limit;
    }
    if (arguments.stop_timeout) {
        options.shutdown_timeout = *arguments.stop_timeout;
    }
    return options;
}

messenger::HandlerOptions handler_options_of(const WorkArguments& arguments) {
    messenger::HandlerOptions options;
    if (arguments.rate) {
        options.rate = {arguments.rate->count, arguments.rate->period};
    }
    return options;
}

/// For people and for the label of the metrics: the transports of a config, or the queues of a DSN.
std::string name_of_work(const Resolver& resolver, const WorkArguments& arguments) {
    Target target = resolver.one(arguments.targets.front());
    if (!target.transport.empty()) {
        return fmt::format("{}", fmt::join(arguments.targets, ","));
    }
    if (target.sql() != nullptr) {
        return target.sql()->queue_name;
    }
    const TopologyOptions& topology = target.amqp()->topology;
    return topology.partitions ? topology.queue : fmt::format("{}", fmt::join(queue_names(*target.amqp()), ","));
}

std::string_view cause_of(messenger::StopReason reason) {
    if (reason == messenger::StopReason::message_limit) {
        return "at --limit";
    }
    if (reason == messenger::StopReason::time_limit) {
        return "at --time-limit";
    }
    return platform::stdout_is_closed() ? "as stdout was closed" : "by a signal";
}

} // namespace

ExitStatus run(const WorkArguments& arguments, const std::stop_token& stop) {
    if (arguments.targets.empty() || arguments.command.empty()) {
        throw UsageError{"work needs a DSN, or transports with --config FILE, and a command after --, as in: "
                         "consoomer work 'amqp-consoomer://localhost/%2f/shop?queue=billing' -- ./handle"};
    }
    if (arguments.stuck_after && !arguments.metrics) {
        throw UsageError{"--stuck-after needs --metrics, which serves /healthz"};
    }
    const Resolver resolver{arguments.config, no_size_guard()};
    const WorkerTargets targets = resolver.for_worker(arguments.targets, arguments.retry_delays);
    for (const std::string& name : targets.transports) {
        if (targets.bus.describe(name).failure_transport.empty()) {
            warn(fmt::format("{} has no failure_transport, so a message is dropped when its retries end", name));
        }
    }

    const messenger::WorkerOptions options = options_of(arguments, targets);
    messenger::Worker worker{targets.bus, options};
    const auto runner = std::make_shared<CommandRunner>(arguments, targets, worker, stop);
    worker.on_any([runner](const messenger::Context& context) { runner->handle(context); },
                  handler_options_of(arguments));

    const std::string name = name_of_work(resolver, arguments);
    const auto server = arguments.metrics ? serve_monitoring(*arguments.metrics, probe_options_of(arguments)) : nullptr;
    const auto registration = server ? server->add(name, worker) : MonitoringServer::Registration{};
    note(fmt::format("working {} with {}", name, counted(options.threads, "thread")));
    const messenger::RunResult result = worker.run(stop);
    runner->throw_if_unusable();

    const messenger::WorkerMetrics metrics = worker.metrics();
    note(fmt::format("stopped {}: {} handled, {} retried, {} parked, {} rejected", cause_of(result.reason),
                     metrics.handled, metrics.retried, metrics.parked, metrics.rejected));
    return ExitStatus::done;
}

} // namespace consoomer::cli
