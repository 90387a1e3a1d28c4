#include "failed_resend.hpp"

#include "cli/terminal/errors.hpp"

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
        if (queues_.size() > 1 && !transport_name_.empty() && history.original_transport == transport_name_) {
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

} // namespace

Resend resend_for(Resolver& resolver, const FailedArguments& arguments, const std::stop_token& stop) {
    const std::string queue = arguments.queue.value_or("");
    if (!arguments.to) {
        if (resolver.bus() == nullptr) {
            throw UsageError{"a message knows its transport only by name; add --config FILE, or --to TARGET"};
        }
        return [bus = resolver.bus(), queue, stop](const Envelope& failed) { bus->send_back_to(failed, queue, stop); };
    }
    Target target = resolver.one(arguments.to);
    if (const Options* options = target.amqp()) {
        return [broker = std::make_shared<BrokerDestination>(*options, target.transport, queue),
                stop](const Envelope& failed) { broker->send(failed, stop); };
    }
    if (arguments.queue) {
        throw UsageError{"an SQL target is one queue; leave out --queue, and give its queue_name"};
    }
    return [table = std::make_shared<sql::Transport>(*target.sql()), stop](const Envelope& failed) {
        table->send(messenger::with_fresh_count(failed), stop);
    };
}

} // namespace consoomer::cli
