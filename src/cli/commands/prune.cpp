#include "cli/terminal/console.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"
#include "delay_pruner.hpp"

#include <consoomer/blob_store.hpp>

#include <fmt/format.h>

namespace consoomer::cli {
namespace {

/// A quorum queue reports its counts every five seconds, and the API collects them every five.
constexpr std::chrono::milliseconds default_watch{12'000};

std::string described(const BlobCount& count) {
    return fmt::format("{} ({})", counted(count.objects, "object"), counted(count.bytes, "byte"));
}

void prune_store(const ClaimCheckOptions& options, std::chrono::milliseconds age, const PruneArguments& arguments,
                 const std::stop_token& stop) {
    const std::shared_ptr<BlobStore> store = open_blob_store(options);
    const auto before = std::chrono::system_clock::now() - age;
    if (arguments.dry_run || !arguments.yes) {
        const BlobCount old = count_bodies(*store, before, stop);
        const std::string action =
            fmt::format("delete {} stored before {} from {}", described(old), utc_time(before), options.url);
        if (arguments.dry_run || old.objects == 0) {
            note(old.objects == 0 ? "no object in " + options.url + " is that old" : "would " + action);
            return;
        }
        warn("a message that still waits in any queue, failed or delayed, is lost with its object");
        ask_permission_to(action, stop);
    }
    note("deleted " + described(prune_bodies(*store, before, stop)));
}

void prune_delays(const Options& options, ManagementApi api, const PruneArguments& arguments,
                  const std::stop_token& stop) {
    DelayPruner pruner{options, std::move(api), stop};
    const DelayPruner::Selection selection = pruner.select(arguments.keep.value_or(RetryDelays{}));
    std::size_t unused = 0;
    for (const DelayPruner::Group& group : selection.unused) {
        for (const DelayQueue& queue : group) {
            print_out(escaped(queue.name()) + '\n', stop);
            ++unused;
        }
    }
    if (selection.in_use > 0) {
        note("leaving " + counted(selection.in_use, "delay queue") + " in use");
    }
    const std::string action = fmt::format("delete {} at {}", counted(unused, "empty delay queue"), place_of(options));
    if (arguments.dry_run || unused == 0) {
        note(unused == 0 ? "there is no unused delay queue" : "would " + action);
        return;
    }
    if (!arguments.yes) {
        note("a sender declares them again when it needs them; if it lacks that right, name its delays with --keep");
        ask_permission_to(action, stop);
    }
    const std::chrono::milliseconds watch = arguments.watch.value_or(default_watch);
    note(fmt::format("watching for {} s whether anyone sends to them", std::chrono::duration<double>{watch}.count()));
    const std::size_t removed = pruner.remove(selection.unused, watch);
    note("deleted " + counted(removed, "delay queue") +
         (removed < unused ? fmt::format(", and left {} that turned out to be in use", unused - removed) : ""));
}

} // namespace

ExitStatus run(const PruneArguments& arguments, const std::stop_token& stop) {
    const std::string name = arguments.target.name.value_or("");
    const bool is_store = name.starts_with("file://") || name.starts_with("s3://");
    Options options{.claim_check = {.url = name}};
    std::optional<ManagementApi> api;
    if (!is_store) {
        Target target = Resolver{arguments.target.config}.one(arguments.target.name);
        if (target.amqp() == nullptr) {
            throw UsageError{"an SQL queue has no delay queues and no store; give a RabbitMQ TARGET, or a store's URL"};
        }
        options = *target.amqp();
        api = ManagementApi::configured(arguments.management, options);
    }
    if (arguments.older_than && options.claim_check.url.empty()) {
        throw UsageError{"--older-than is for the objects of a claim check, and TARGET has no claim_check option"};
    }
    if (!api && (arguments.keep || arguments.watch || arguments.management)) {
        throw UsageError{"--management, --keep and --watch are for delay queues, which need a DSN as TARGET, and "
                         "--management URL or CONSOOMER_MANAGEMENT_URL"};
    }
    if (!api && !arguments.older_than) {
        throw UsageError{"give --management URL to delete unused delay queues, since AMQP cannot list them, or "
                         "--older-than TIME to delete a claim check's old objects"};
    }
    if (arguments.older_than) {
        prune_store(options.claim_check, *arguments.older_than, arguments, stop);
    }
    if (api) {
        prune_delays(options, *std::move(api), arguments, stop);
    }
    return ExitStatus::done;
}

} // namespace consoomer::cli
