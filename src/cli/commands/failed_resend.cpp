#include "failed_resend.hpp"

#include "cli/terminal/console.hpp"
#include "cli/terminal/errors.hpp"
#include "outbox_target.hpp"
#include "symfony_encoder.hpp"

#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/messenger/stamps.hpp>
#include <consoomer/sql/transport.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace consoomer::cli {
namespace {

/// The RabbitMQ target of `--to`.
class BrokerDestination {
public:
    /// `transport_name` is empty for a DSN, and `chosen_queue` without `--queue`.
    BrokerDestination(Options options, std::string transport_name, std::string chosen_queue)
        : queues_{queue_names(options)}, transport_name_{std::move(transport_name)},
          chosen_queue_{std::move(chosen_queue)}, transport_{confirming(std::move(options))} {
        if (!chosen_queue_.empty() && !has_queue(chosen_queue_)) {
            throw UsageError{fmt::format("--queue must name a queue of the --to target: {}", fmt::join(queues_, ", "))};
        }
    }

    void send(const Envelope& failed, const std::stop_token& stop) {
        const Envelope fresh = messenger::with_fresh_count(failed);
        const auto* address = fresh.stamp<AmqpStamp>();
        const auto key = address != nullptr ? address->routing_key : std::nullopt;
        if (const auto queue = queue_for(messenger::history_of(failed))) {
            transport_.send(fresh.with(AmqpStamp{.routing_key = key, .queue = queue}), stop);
            return;
        }
        // The nameless exchange would take the key for the name of a queue.
        if (key && !detail::uses_default_exchange(transport_.options().topology)) {
            try {
                transport_.send(fresh, stop);
                return;
            } catch (const Unroutable&) { // the key may belong to another exchange
            }
        }
        transport_.send(fresh.with(AmqpStamp{}), stop);
    }

private:
    // The row is deleted on the strength of this confirm.
    static Options confirming(Options options) {
        options.publish.publisher_confirms = true;
        options.publish.mandatory = true;
        return options;
    }

    [[nodiscard]] bool has_queue(const std::string& name) const {
        return std::ranges::find(queues_, name) != queues_.end();
    }

    /// Nothing for the exchange.
    [[nodiscard]] std::optional<std::string> queue_for(const messenger::History& history) const {
        if (has_queue(history.original_queue)) {
            return history.original_queue;
        }
        if (!chosen_queue_.empty()) {
            return chosen_queue_;
        }
        // The exchange would repeat it for the queues that handled it. A DSN may stand for any transport.
        const bool may_be_origin = !history.original_transport.empty() &&
                                   (transport_name_.empty() || history.original_transport == transport_name_);
        if (may_be_origin && queues_.size() > 1 && !transport_.options().topology.partitions) {
            throw InvalidArgument{fmt::format("it does not say which of the queues {} it failed on; add --queue NAME",
                                              fmt::join(queues_, ", "))};
        }
        return std::nullopt;
    }

    std::vector<std::string> queues_;
    std::string transport_name_;
    std::string chosen_queue_;
    QuickClosingTransport transport_;
};

/// The queue whose worker parks messages in `target`, if it was given as a DSN and its name tells.
std::optional<Target> origin_of(Target target) {
    std::string& name = target.sql()->queue_name;
    for (const std::string_view suffix : {".failed", ".failed.undecodable"}) {
        if (target.transport.empty() && name.ends_with(suffix)) {
            name.resize(name.size() - suffix.size());
            return target;
        }
    }
    return std::nullopt;
}

} // namespace

void note_declined(std::size_t count) {
    if (count > 0) {
        note(fmt::format(
            "left {} that could not be sent; --queue NAME chooses their queue, and --to TARGET sends them elsewhere",
            count));
    }
}

Resend resend_for(Resolver& resolver, const Target& source, const FailedArguments& arguments,
                  const std::stop_token& stop) {
    if (arguments.outbox && !arguments.to) {
        return [outbox = sql::Outbox{database_of(resolver.one(arguments.target.name))}, stop](const Envelope& failed) {
            outbox.put_back(failed, stop);
        };
    }
    const std::string queue = arguments.queue.value_or("");
    const bool of_dsn_worker = source.transport.empty() && (arguments.target.parked || arguments.target.undecodable);
    if (!arguments.to && resolver.bus() != nullptr && !of_dsn_worker) {
        return [bus = resolver.bus(), queue, stop](const Envelope& failed) { bus->send_back_to(failed, queue, stop); };
    }
    std::optional<Target> target = arguments.to ? resolver.one(arguments.to) : origin_of(source);
    if (!target) {
        throw UsageError{"these messages do not say where they came from; add --parked to a worker's DSN, or give "
                         "--config FILE or --to TARGET"};
    }
    const std::optional<messenger::Format> format = target->application_format;
    if (const Options* options = target->amqp()) {
        return [broker = std::make_shared<BrokerDestination>(*options, target->transport, queue), format,
                stop](const Envelope& failed) {
            require_format(format, failed);
            broker->send(failed, stop);
        };
    }
    if (arguments.queue) {
        throw UsageError{"an SQL target is one queue; leave out --queue, and give its queue_name"};
    }
    return [table = std::make_shared<sql::Transport>(*target->sql()), format, stop](const Envelope& failed) {
        require_format(format, failed);
        table->send(messenger::with_fresh_count(failed), stop);
    };
}

} // namespace consoomer::cli
