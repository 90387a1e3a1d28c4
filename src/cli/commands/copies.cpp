#include "copies.hpp"

#include "cli/terminal/console.hpp"

#include <consoomer/detail/publish/verbatim_copy.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace consoomer::cli {

Envelope copy_for(const Options& target, const Envelope& message, const std::optional<std::string>& routing_key) {
    if (const std::size_t limit = target.consume.max_body_bytes; limit != 0 && message.body().size() > limit) {
        throw InvalidArgument{fmt::format("its body of {} bytes is above the destination's max_body_bytes={}",
                                          message.body().size(), limit)};
    }
    const ReceivedStamp route = detail::first_route(message);
    const std::vector<std::string> queues = queue_names(target);
    AmqpStamp address{.routing_key = routing_key, .mandatory = true};
    if (!routing_key && queues.size() == 1) {
        address.queue = queues.front();
    } else if (!routing_key && std::ranges::find(queues, route.queue) != queues.end()) {
        address.queue = route.queue;
    }
    return detail::verbatim_copy(message, route, target.connection.user).with(std::move(address));
}

Envelope copy_for_table(const Envelope& message) {
    return detail::verbatim_copy(message, detail::first_route(message), std::nullopt);
}

bool loses_user_id(const Options& target, const Envelope& message) {
    return message.properties().user_id && message.properties().user_id != target.connection.user;
}

void warn_of_lost_user_id() {
    warn("the property user_id is left out where it names another user, since the broker would refuse it");
}

void create_missing_queues(Transport& transport, const std::stop_token& stop) {
    const std::vector<std::string> queues = queue_names(transport.options());
    if (queues.empty() || !transport.options().topology.auto_setup) {
        return;
    }
    try {
        static_cast<void>(transport.queue_stats(stop));
    } catch (const BrokerError& error) {
        if (!is_not_found(error)) {
            return; // the send will tell whether that matters
        }
        transport.setup(stop);
        note(fmt::format("created what was missing of {}; auto_setup=0 prevents this", fmt::join(queues, ", ")));
    }
}

} // namespace consoomer::cli
