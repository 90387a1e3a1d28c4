#include "queue_activity.hpp"

#include "json_fields.hpp"
#include "patterns.hpp"

#include <consoomer/detail/config/effective_options.hpp>

#include <algorithm>

namespace consoomer::cli {
namespace {

QueueActivity activity_in(const nlohmann::json& queue, bool has_rates) {
    const auto count = [&queue](const char* name) {
        const std::optional<double> number = number_at(queue, {name});
        return number ? std::optional{static_cast<std::size_t>(*number)} : std::nullopt;
    };
    // A kind of event that has never happened is left out.
    const auto rate = [&queue](const char* name) {
        return number_at(queue, {"message_stats", name, "rate"}).value_or(0);
    };
    QueueActivity activity{.messages = count("messages"), .unacked = count("messages_unacknowledged")};
    if (has_rates && activity.messages) {
        activity.rate_in = rate("publish_details");
        activity.rate_out = rate("ack_details") + rate("deliver_no_ack_details") + rate("get_no_ack_details");
    }
    const nlohmann::json& arguments = field_at(queue, {"arguments"});
    const auto wait = number_at(arguments, {"x-message-ttl"});
    if (const auto next = text_in(arguments, "x-dead-letter-exchange"); next && wait) {
        activity.wait = {static_cast<std::int64_t>(*wait), *next, text_in(arguments, "x-dead-letter-routing-key")};
    }
    return activity;
}

/// The routing key in the name of a queue of one delay. Nothing if the name has none, or is not made by our pattern.
std::optional<std::string> key_in_name(const Options& options, const std::string& name, std::int64_t delay) {
    const std::string form = delay_queue_name(options, std::to_string(delay), "\n");
    const std::size_t mark = form.find('\n');
    if (mark == std::string::npos || !name.starts_with(form.substr(0, mark))) {
        return std::nullopt;
    }
    const std::string tail = form.substr(mark + 1);
    const std::string rest = name.substr(mark, name.find('~', mark + tail.size()) - mark);
    return rest.ends_with(tail) ? std::optional{rest.substr(0, rest.size() - tail.size())} : std::nullopt;
}

/// Where a queue's messages go after their wait.
struct WayOut {
    /// Set if that is one queue, and otherwise it is the options' exchange.
    std::optional<std::string> queue{};
    std::optional<std::string> routing_key{};
    bool is_symfonys = false;
};

std::optional<WayOut> way_out(const Options& options, const std::string& name, const QueueActivity& queue) {
    if (!queue.wait) {
        return std::nullopt;
    }
    const auto& [delay, next, key] = *queue.wait;
    const std::string entry = detail::delay_exchange_of(options);
    if (name.starts_with(entry + ".level") && next.starts_with(entry + '.')) {
        return WayOut{};
    }
    if (next == entry + ".out") {
        // Transports that name their delay exchange can share it, and then only the queue's name tells them apart.
        const auto key_of_name = key_in_name(options, name, delay);
        const bool is_ours = key_of_name || !options.delay.exchange_name ||
                             name.starts_with(delay_queue_name(options, std::to_string(delay), ""));
        return is_ours ? std::optional{WayOut{.routing_key = key_of_name}} : std::nullopt;
    }
    if (next == entry + ".to." + options.topology.exchange + "~keyed") {
        return WayOut{.routing_key = key};
    }
    // Symfony's have the delay in their name, unlike a work queue with a time to live.
    const bool is_symfonys =
        !options.delay.symfony_exchange.empty() && name.find(std::to_string(delay)) != std::string::npos;
    if (next.empty() && key && (name.find('@' + *key) != std::string::npos || is_symfonys)) {
        return WayOut{.queue = key, .is_symfonys = name.find('@' + *key) == std::string::npos};
    }
    if (is_symfonys && next == options.topology.exchange) {
        return WayOut{.routing_key = key, .is_symfonys = true};
    }
    return std::nullopt;
}

/// Whether messages that go to the exchange reach one of the options' own queues. Nothing if that cannot be told.
std::optional<bool> way_reaches(const WayOut& way, const Options& options, const QueueOptions& queue) {
    const std::string type = detail::exchange_type_of(options.topology);
    if (options.topology.partitions || (!way.routing_key && type != "fanout")) {
        return std::nullopt;
    }
    for (const std::string& binding_key : queue.binding_keys) {
        if (const auto takes = binding_takes(type, binding_key, way.routing_key.value_or("")); takes != false) {
            return takes;
        }
    }
    return false;
}

std::size_t count_waiting(const Options& options, const VhostActivity& queues,
                          const std::function<bool(const WayOut&)>& counts) {
    std::size_t sum = 0;
    for (const auto& [name, queue] : queues) {
        if (const auto way = queue.messages > 0U ? way_out(options, name, queue) : std::nullopt; way && counts(*way)) {
            sum += *queue.messages;
        }
    }
    return sum;
}

} // namespace

VhostActivity read_activity(const ManagementApi& api, const std::string& vhost, const std::stop_token& stop) {
    const bool has_rates = text_in(api.get({"overview"}, stop, "columns=rates_mode"), "rates_mode") != "none";
    VhostActivity queues;
    api.for_each(
        {"queues", vhost},
        [&](const nlohmann::json& queue) {
            queues[text_in(queue, "name").value_or("")] = activity_in(queue, has_rates);
        },
        stop, "columns=name,arguments,messages,messages_unacknowledged,message_stats");
    return queues;
}

bool is_delay_queue_of(const Options& options, const std::string& name, const QueueActivity& queue) {
    const std::optional<WayOut> way = way_out(options, name, queue);
    if (!way || way->is_symfonys) {
        return false;
    }
    const std::vector<QueueOptions> own = detail::queues_of(options.topology);
    return !way->queue || std::ranges::find(own, *way->queue, &QueueOptions::name) != own.end();
}

std::size_t delayed_for(const std::string& queue, const Options& options, const VhostActivity& queues) {
    const std::vector<QueueOptions> all = detail::queues_of(options.topology);
    const auto own = std::ranges::find(all, queue, &QueueOptions::name);
    return count_waiting(options, queues, [&](const WayOut& way) {
        return way.queue ? way.queue == queue
                         : own != all.end() && way_reaches(way, options, *own).value_or(all.size() == 1);
    });
}

std::size_t delayed_for_any(const Options& options, const VhostActivity& queues) {
    const std::vector<QueueOptions> all = detail::queues_of(options.topology);
    return count_waiting(options, queues, [&](const WayOut& way) {
        return all.size() > 1 && !way.queue && !way_reaches(way, options, all.front()).has_value();
    });
}

std::string delay_queue_name(const Options& options, const std::string& delay, const std::string& key,
                             const std::function<std::string(std::string_view)>& literal) {
    const auto as_it_is = [&literal](std::string_view text) { return literal ? literal(text) : std::string{text}; };
    std::string name;
    for (std::string_view rest = options.delay.queue_name_pattern; !rest.empty();) {
        const std::string_view part = rest.substr(0, rest.front() == '{' ? rest.find('}') + 1 : rest.find('{'));
        rest.remove_prefix(part.size());
        name += part == "{delay}"   ? delay
                : part == "{queue}" ? key
                                    : as_it_is(part == "{exchange}" ? options.topology.exchange : part);
    }
    return name;
}

} // namespace consoomer::cli
