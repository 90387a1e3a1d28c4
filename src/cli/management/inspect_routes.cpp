// Where messages go: the bindings, and the way of dead letters.
#include "inspector.hpp"

#include "cli/terminal/json.hpp"
#include "patterns.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace consoomer::cli {
namespace {

nlohmann::json arguments_as_json(const detail::Declaration& binding) {
    return nlohmann::json::parse(to_json(binding.arguments));
}

bool is_same_binding(const detail::Declaration& wanted, const nlohmann::json& existing) {
    return text_in(existing, "source") == wanted.source && text_in(existing, "routing_key") == wanted.routing_key &&
           object_in(existing, "arguments") == arguments_as_json(wanted);
}

std::string binding_words(const std::string& source, const std::string& key, const nlohmann::json& arguments) {
    return fmt::format("to exchange {} with {}{}", source, key.empty() ? "the empty key" : "the key " + key,
                       arguments.empty() ? "" : " and " + arguments.dump());
}

} // namespace

void Inspector::check_bindings() {
    using Kind = detail::Declaration::Kind;
    std::map<std::pair<Kind, std::string>, detail::Declarations> by_destination;
    for (detail::Declaration& step : detail::full_plan(options_.topology)) {
        if (step.kind == Kind::queue_binding || step.kind == Kind::exchange_binding) {
            by_destination[{step.kind, step.name}].push_back(std::move(step));
        }
    }
    for (const auto& [destination, wanted] : by_destination) {
        const auto& [kind, name] = destination;
        const bool exists = kind == Kind::queue_binding
                                ? queues_.contains(name)
                                : api_.find({"exchanges", vhost_, name}, stop_, "columns=name").has_value();
        if (!exists) {
            found(Level::warning, fmt::format("Not tried for {}, which does not exist", name));
        } else if (kind == Kind::queue_binding) {
            compare_bindings(wanted, api_.get({"queues", vhost_, name, "bindings"}, stop_));
        } else {
            compare_bindings(wanted, api_.get({"exchanges", vhost_, name, "bindings", "destination"}, stop_));
        }
    }
    const std::string& exchange = options_.topology.exchange;
    if (!detail::queues_of(options_.topology).empty() || !options_.publish.mandatory ||
        detail::uses_default_exchange(options_.topology)) {
        return;
    }
    if (const auto bound = api_.find({"exchanges", vhost_, exchange, "bindings", "source"}, stop_);
        bound && bound->empty()) {
        found(Level::warning, fmt::format("Nothing is bound to exchange {}", exchange),
              "Sends fail until a consumer has made its queue, or 'consoomer setup' has with that consumer's DSN.");
    }
}

/// For one destination.
void Inspector::compare_bindings(const detail::Declarations& wanted, const Json& existing) {
    const bool is_queue = wanted.front().kind == detail::Declaration::Kind::queue_binding;
    const std::string& name = wanted.front().name;
    const std::string subject = (is_queue ? "queue " : "exchange ") + name;
    const char* kind = is_queue ? "q" : "e";
    // A DSN that names no key and declares nothing takes the queue as someone else has bound it.
    if (!options_.topology.auto_setup && wanted.size() == 1 && wanted.front().routing_key.empty() &&
        wanted.front().arguments.empty() && std::any_of(existing.begin(), existing.end(), [&](const Json& binding) {
            return text_in(binding, "source") == wanted.front().source;
        })) {
        return;
    }
    for (const detail::Declaration& binding : wanted) {
        if (std::none_of(existing.begin(), existing.end(),
                         [&](const Json& other) { return is_same_binding(binding, other); })) {
            const Json arguments = arguments_as_json(binding);
            found(Level::failure,
                  fmt::format("{} is not bound {}", subject,
                              binding_words(binding.source, binding.routing_key, arguments)),
                  "Such messages do not reach it. Bind it, as 'consoomer setup TARGET' does too.",
                  curl("POST", {"bindings", vhost_, "e", binding.source, kind, name},
                       {{"routing_key", binding.routing_key}, {"arguments", arguments}}));
        }
    }
    for (const Json& binding : existing) {
        const std::string source = text_in(binding, "source").value_or("");
        const bool is_for_delays = source == detail::delay_exchange_of(options_) + ".out";
        if (!source.empty() && !is_for_delays && std::ranges::none_of(wanted, [&](const detail::Declaration& ours) {
                return is_same_binding(ours, binding);
            })) {
            found(Level::warning,
                  fmt::format("The {} is also bound {}, which TARGET does not say", subject,
                              binding_words(source, text_in(binding, "routing_key").value_or(""),
                                            object_in(binding, "arguments"))),
                  "If that is left over from an older DSN, remove it.",
                  curl("DELETE",
                       {"bindings", vhost_, "e", source, kind, name, text_in(binding, "properties_key").value_or("")}));
        }
    }
}

std::optional<std::string> Inspector::queue_setting(const std::string& queue, const Json& facts,
                                                    const char* key) const {
    if (auto own = text_in(field_at(facts, {"arguments"}), (std::string{"x-"} + key).c_str())) {
        return own;
    }
    const Policy* policy = policy_for(queue, text_in(facts, "type").value_or("classic"), false);
    return policy != nullptr ? text_in(policy->definition, key) : std::nullopt;
}

/// With no `key`, any will do. A binding that may take the message counts as one that does.
// NOLINTNEXTLINE(misc-no-recursion): bounded by `most_exchanges`
bool Inspector::reaches_a_queue(const std::string& exchange, const std::optional<std::string>& key,
                                std::set<std::string>& visited) {
    constexpr std::size_t most_exchanges = 100;
    if (exchange.empty()) {
        return !key || (!key->empty() && api_.find({"queues", vhost_, *key}, stop_, "columns=name"));
    }
    if (!visited.insert(exchange).second || visited.size() > most_exchanges) {
        return visited.size() > most_exchanges;
    }
    const std::optional<Json> facts = api_.find({"exchanges", vhost_, exchange}, stop_, "columns=type,arguments");
    if (!facts) {
        return false;
    }
    const std::string type = text_in(*facts, "type").value_or("");
    for (const Json& binding : api_.get({"exchanges", vhost_, exchange, "bindings", "source"}, stop_)) {
        const bool takes =
            !key || binding_takes(type, text_in(binding, "routing_key").value_or(""), *key).value_or(true);
        if (takes && (text_in(binding, "destination_type") == "queue" ||
                      reaches_a_queue(text_in(binding, "destination").value_or(""), key, visited))) {
            return true;
        }
    }
    auto alternate = text_in(field_at(*facts, {"arguments"}), "alternate-exchange");
    if (const Policy* policy = policy_for(exchange, "exchange", false); !alternate && policy != nullptr) {
        alternate = text_in(policy->definition, "alternate-exchange");
    }
    return alternate && reaches_a_queue(*alternate, key, visited);
}

void Inspector::check_dead_letter_route(const std::string& queue, const Json& facts) {
    const std::optional<std::string> exchange = queue_setting(queue, facts, "dead-letter-exchange");
    if (!exchange || text_in(facts, "type") == "stream") {
        return;
    }
    // Without a key of its own, a dead letter keeps the one that it came with.
    std::vector<std::optional<std::string>> keys{queue_setting(queue, facts, "dead-letter-routing-key")};
    const std::vector<QueueOptions> own = detail::queues_of(options_.topology);
    if (const auto ours = std::ranges::find(own, queue, &QueueOptions::name); !keys.front() && ours != own.end()) {
        if (detail::uses_default_exchange(options_.topology)) {
            keys = {queue};
        } else if (detail::exchange_type_of(options_.topology) == "direct") {
            keys.assign(ours->binding_keys.begin(), ours->binding_keys.end());
        }
    }
    const auto lost = std::ranges::find_if(keys, [&](const auto& key) {
        std::set<std::string> visited;
        return !reaches_a_queue(*exchange, key, visited);
    });
    if (lost == keys.end()) {
        return;
    }
    const std::string advice = "Rejected and expired messages are lost. Give them a queue.";
    const std::string keeper = exchange->empty() ? lost->value_or("") : queue + ".dead";
    const std::string create = api_.find({"queues", vhost_, keeper.empty() ? queue : keeper}, stop_, "columns=name")
                                   ? ""
                                   : curl("PUT", {"queues", vhost_, keeper}, {{"durable", true}});
    if (exchange->empty()) {
        found(Level::failure, fmt::format("queue {} dead-letters to queue '{}', which does not exist", queue, keeper),
              advice, create);
        return;
    }
    const std::optional<Json> target = api_.find({"exchanges", vhost_, *exchange}, stop_, "columns=type");
    const std::string type = target ? text_in(*target, "type").value_or("") : "fanout";
    std::string command =
        target ? "" : curl("PUT", {"exchanges", vhost_, *exchange}, {{"type", type}, {"durable", true}}) + " && ";
    command += create.empty() ? "" : create + " && ";
    for (auto key = lost; key != (type == "direct" || type == "topic" ? keys.end() : lost + 1); ++key) {
        command += (key == lost ? "" : " && ") + curl("POST", {"bindings", vhost_, "e", *exchange, "q", keeper},
                                                      {{"routing_key", key->value_or(type == "topic" ? "#" : "")}});
    }
    found(Level::failure,
          fmt::format("queue {} dead-letters to exchange {}, which {}", queue, *exchange,
                      !target                     ? "does not exist"
                      : *lost && type != "fanout" ? "leads to no queue for the key '" + **lost + "'"
                                                  : "leads to no queue"),
          advice, command);
}

} // namespace consoomer::cli
