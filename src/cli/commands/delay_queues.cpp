#include "delay_queues.hpp"

#include "cli/management/json_fields.hpp"
#include "target.hpp"

#include <consoomer/detail/protocol/route_headers.hpp>

#include <algorithm>
#include <bit>
#include <map>

namespace consoomer::cli {
namespace {

using detail::Declaration;

/// As far as its name and arguments tell. One that waits for a queue of another transport shows only by its binding.
std::optional<DelayQueue> recognised(Declaration declaration, const Options& options, bool bound_to_entry) {
    const std::string entry = detail::delay_exchange_of(options);
    DelayQueue queue{.declaration = std::move(declaration), .entrance = entry};
    const std::string& name = queue.name();
    const auto next = queue.declaration.arguments.text("x-dead-letter-exchange");
    if (!next || !queue.declaration.arguments.integer("x-message-ttl")) {
        return std::nullopt;
    }
    constexpr std::string_view keyed = "~keyed";
    if (name.starts_with(stand_in_prefix(options))) {
        queue.role = DelayQueue::Role::stand_in;
    } else if (name.starts_with(entry + ".level") && next->starts_with(entry + '.')) {
        queue.role = DelayQueue::Role::level;
    } else if (next->starts_with(entry + ".to.") && next->ends_with(keyed)) {
        queue.role = DelayQueue::Role::key;
        queue.entrance = std::string{next->substr(0, next->size() - keyed.size())} + "~keys";
    } else if (next->empty()) {
        const std::vector<std::string> own = queue_names(options);
        const bool is_for_own = std::ranges::find(own, queue.routing_key()) != own.end();
        if (name.find('@' + queue.routing_key()) == std::string::npos || (!bound_to_entry && !is_for_own)) {
            return std::nullopt;
        }
    } else if (*next != entry + ".out") {
        return std::nullopt;
    }
    return queue;
}

bool is_binding_of_ours(const Table& match) {
    return match.size() == 2 && match.text("x-match") == "all" &&
           std::ranges::any_of(
               match, [](const TableEntry& entry) { return entry.name.starts_with(detail::route_header::prefix); });
}

} // namespace

detail::Declarations DelayQueue::possible_bindings() const {
    namespace header = detail::route_header;
    detail::Declarations all;
    const auto add = [&](const std::string& source, std::string_view key, Field value) {
        all.push_back({.kind = Declaration::Kind::queue_binding,
                       .name = name(),
                       .source = source,
                       .arguments = {{std::string{key}, std::move(value)}, {"x-match", "all"}}});
    };
    if (role == Role::key) {
        add(entrance, header::key_queue, name());
    } else if (role == Role::waiting) {
        add(entrance, header::delay_queue, name());
        add(entrance, header::keyed_delay_queue, name());
    } else if (role == Role::level) {
        const bool high = name().ends_with("~high");
        const auto level = static_cast<unsigned>(std::countr_zero(static_cast<std::uint64_t>(delay().count())));
        add(entrance, header::delay_queue, name());
        add(high ? name().substr(0, name().rfind('~')) : name(), header::ladder_level(level, high), true);
    }
    return all;
}

std::string stand_in_prefix(const Options& options) {
    return detail::delay_exchange_of(options) + ".stand-in.";
}

void require_returns(const ManagementApi& api, const Options& options, const std::stop_token& stop) {
    const std::string& vhost = options.connection.vhost;
    const std::string entry = detail::delay_exchange_of(options);
    const auto refuse = [&entry](const std::string& cause) {
        throw CommandError{"exchange " + entry + ' ' + cause +
                           ", so a sender would not notice that its delay queue has gone; nothing was deleted"};
    };
    const auto exchange = api.find({"exchanges", vhost, entry}, stop);
    if (!exchange) {
        return;
    }
    if (const auto name = exchange->find("policy"); name != exchange->end() && name->is_string() && *name != "") {
        const nlohmann::json policy = api.get({"policies", vhost, name->get<std::string>()}, stop);
        if (policy.at("definition").contains("alternate-exchange")) {
            refuse("has an alternate-exchange from the policy " + name->get<std::string>());
        }
    }
    for (const nlohmann::json& binding : api.get({"exchanges", vhost, entry, "bindings", "source"}, stop)) {
        if (!is_binding_of_ours(arguments_in(binding).value_or(Table{}))) {
            refuse("has a binding to " + binding.value("destination", "") + " that is not consoomer's");
        }
    }
}

std::vector<DelayQueue> find_delay_queues(const ManagementApi& api, const Options& options,
                                          const std::stop_token& stop) {
    const std::string& vhost = options.connection.vhost;
    const std::string entry = detail::delay_exchange_of(options);
    std::map<std::string, Declaration> timed;
    api.for_each(
        {"queues", vhost},
        [&timed](const nlohmann::json& queue) {
            if (const auto arguments = arguments_in(queue); arguments && arguments->contains("x-message-ttl")) {
                const std::string name = queue.value("name", "");
                timed[name] = {.kind = Declaration::Kind::queue,
                               .name = name,
                               .arguments = *arguments,
                               .durable = queue.value("durable", true)};
            }
        },
        stop, "columns=name,durable,arguments");

    std::vector<DelayQueue> found;
    for (const auto& [name, declaration] : timed) {
        if (!recognised(declaration, options, true)) {
            continue;
        }
        detail::Declarations bindings;
        bool is_ours = true;
        for (const nlohmann::json& binding :
             api.find({"queues", vhost, name, "bindings"}, stop).value_or(nlohmann::json::array())) {
            if (const std::string source = binding.value("source", ""); !source.empty()) {
                Table match = arguments_in(binding).value_or(Table{});
                is_ours = is_ours && is_binding_of_ours(match) && (source == entry || source.starts_with(entry + '.'));
                bindings.push_back({.kind = Declaration::Kind::queue_binding,
                                    .name = name,
                                    .source = source,
                                    .routing_key = binding.value("routing_key", ""),
                                    .arguments = std::move(match)});
            }
        }
        if (auto queue = recognised(declaration, options, !bindings.empty()); queue && is_ours) {
            queue->bindings = std::move(bindings);
            found.push_back(*std::move(queue));
        }
    }
    return found;
}

} // namespace consoomer::cli
