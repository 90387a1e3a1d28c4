// Policies that drop messages or harm delays. A queue's own report of its policy lags, and a delay queue may not exist
// yet, so we match the patterns ourselves.
#include "inspector.hpp"

#include "patterns.hpp"
#include "queue_activity.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace consoomer::cli {
namespace {

/// A policy must set something, and this changes nothing.
nlohmann::json harmless_definition() {
    return {{"message-ttl", detail::longest_ttl.count()}};
}

bool limits_the_age(const nlohmann::json& definition) {
    const auto limit = number_at(definition, {"message-ttl"});
    return limit && *limit < static_cast<double>(detail::longest_ttl.count());
}

bool limits_the_length(const nlohmann::json& definition) {
    return definition.contains("max-length") || definition.contains("max-length-bytes");
}

/// As in the table in docs/permissions.md.
std::vector<std::string> harms_to_delays(const nlohmann::json& definition, const Options& options) {
    const bool quorum = detail::delay_queue_type_of(options) == QueueType::quorum;
    const std::string type = detail::exchange_type_of(options.topology);
    const bool restores_key = options.delay.strategy == DelayStrategy::queue &&
                              options.delay.queue_name_pattern.find("{queue}") != std::string::npos;
    std::vector<std::string> harms;
    if (limits_the_age(definition)) {
        harms.emplace_back("message-ttl cuts longer delays short");
    }
    if (definition.contains("expires")) {
        harms.emplace_back("expires deletes them with their messages");
    }
    if (limits_the_length(definition)) {
        harms.emplace_back(quorum ? "its length limit refuses delayed sends"
                                  : "its length limit releases messages early");
    }
    if (quorum && text_in(definition, "overflow") == "drop-head") {
        harms.emplace_back("overflow=drop-head lets a crash lose messages");
    }
    if (definition.contains("dead-letter-routing-key") && !restores_key && type != "fanout" && type != "headers") {
        harms.emplace_back("dead-letter-routing-key misroutes their messages");
    }
    return harms;
}

bool applies_to_kind(const std::string& apply_to, const std::string& kind) {
    if (kind == "exchange") {
        return apply_to == "all" || apply_to == "exchanges";
    }
    return apply_to == "all" || apply_to == "queues" || apply_to == (kind == "stream" ? "streams" : kind + "_queues");
}

} // namespace

void Inspector::read_policies() {
    for (const bool by_operator : {false, true}) {
        for (const Json& listed : api_.get({by_operator ? "operator-policies" : "policies", vhost_}, stop_)) {
            const Json& priority = field_at(listed, {"priority"});
            Policy policy{.name = text_in(listed, "name").value_or(""),
                          .pattern = text_in(listed, "pattern").value_or(""),
                          .apply_to = text_in(listed, "apply-to").value_or("all"),
                          .priority = priority.is_number_integer()
                                          ? std::min<std::int64_t>(priority.get<std::int64_t>(), INT64_MAX - 1)
                                          : 0,
                          .definition = object_in(listed, "definition"),
                          .by_operator = by_operator};
            if (pattern_matches(policy.pattern, "")) {
                policies_.push_back(std::move(policy));
            } else {
                found(Level::warning,
                      fmt::format("Not tried: the pattern of {} has syntax that only the broker knows", policy.title()),
                      "This command shows the queues that it covers.",
                      rabbitmqctl({"list_queues", "-p", vhost_, "name", "policy", "operator_policy"}));
            }
        }
    }
    std::ranges::stable_sort(policies_, std::greater{}, &Policy::priority);
}

const Inspector::Policy* Inspector::policy_for(const std::string& name, const std::string& kind,
                                               bool by_operator) const {
    const auto policy = std::ranges::find_if(policies_, [&](const Policy& each) {
        return each.by_operator == by_operator && applies_to_kind(each.apply_to, kind) &&
               pattern_matches(each.pattern, name) == true;
    });
    return policy != policies_.end() ? &*policy : nullptr;
}

std::string Inspector::set_policy_command(const Policy& policy) const {
    return rabbitmqctl({policy.by_operator ? "set_operator_policy" : "set_policy", "-p", vhost_,
                        fmt::format("--priority={}", policy.priority), "--apply-to", policy.apply_to, policy.name,
                        policy.pattern, policy.definition.dump(-1, ' ', true)});
}

void Inspector::check_delay_policies(bool by_operator, const std::vector<std::string>& delay_queues) {
    const std::string entry = detail::delay_exchange_of(options_);
    const std::string type{detail::name_of(detail::delay_queue_type_of(options_))};
    Policy shield{.name = "consoomer-delays",
                  .pattern = "^delay_|[.]delay($|[.])",
                  .apply_to = by_operator ? "queues" : "all",
                  .priority = 1000,
                  .definition = harmless_definition(),
                  .by_operator = by_operator};
    if (options_.delay.exchange_name || options_.delay.queue_name_pattern != DelayOptions{}.queue_name_pattern) {
        shield.name += '-' + options_.topology.exchange;
        shield.pattern = fmt::format("^{}|^{}($|[.])", delay_queue_name(options_, "[0-9]+", ".*", literal_pattern),
                                     literal_pattern(entry));
    }
    std::vector<std::string> names = delay_queues;
    const bool ladder = options_.delay.strategy == DelayStrategy::ladder;
    names.push_back(ladder ? entry + ".level10"
                           : delay_queue_name(options_, "1000", options_.publish.default_publish_routing_key));
    // For each harmful policy, whether it covers a queue that exists.
    std::map<const Policy*, bool> harmful;
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (const Policy* policy = policy_for(names[i], type, by_operator);
            policy != nullptr && !harms_to_delays(policy->definition, options_).empty()) {
            harmful.emplace(policy, i < delay_queues.size());
            shield.priority = std::max(shield.priority, policy->priority + 1);
        }
    }
    for (const auto& [policy, in_use] : harmful) {
        found(in_use ? Level::failure : Level::warning,
              fmt::format("{} {} the delay queues: {}", (in_use ? "" : "The ") + policy->title(),
                          in_use ? "covers" : "would cover",
                          fmt::join(harms_to_delays(policy->definition, options_), "; ")),
              "Shield them with a policy of higher priority.", set_policy_command(shield));
    }
}

void Inspector::check_queue_policy(const std::string& queue, const Json& facts, bool by_operator) {
    const std::string type = text_in(facts, "type").value_or("classic");
    const Policy* policy = type == "stream" ? nullptr : policy_for(queue, type, by_operator);
    if (policy == nullptr) {
        return;
    }
    const bool dead_letters = queue_setting(queue, facts, "dead-letter-exchange").has_value();
    const bool drops_head = queue_setting(queue, facts, "overflow").value_or("drop-head") == "drop-head" &&
                            text_in(policy->definition, "overflow").value_or("drop-head") == "drop-head";
    Policy exception{.name = "consoomer-keep-" + queue,
                     .pattern = '^' + literal_pattern(queue) + '$',
                     .apply_to = "queues",
                     .priority = policy->priority + 1,
                     .definition = policy->definition,
                     .by_operator = by_operator};
    Json& kept = exception.definition;
    std::vector<std::string> losses;
    if (kept.erase("expires") > 0) {
        losses.emplace_back("expires deletes it with its messages when it is not used");
    }
    if (!dead_letters && limits_the_age(kept)) {
        kept.erase("message-ttl");
        losses.emplace_back("message-ttl drops those that wait too long");
    }
    if (!dead_letters && type == "quorum" && number_at(kept, {"delivery-limit"}).value_or(1e9) < 1e9) {
        kept["delivery-limit"] = 1'000'000'000;
        losses.emplace_back("delivery-limit drops those that are delivered too often");
    }
    if (!dead_letters && drops_head && limits_the_length(kept)) {
        if (by_operator ||
            field_at(facts, {"arguments", "x-overflow"}).is_string()) { // neither lets us set the overflow
            kept.erase("max-length");
            kept.erase("max-length-bytes");
        } else {
            kept["overflow"] = "reject-publish";
        }
        losses.emplace_back("its length limit drops the oldest");
    }
    if (kept.empty()) {
        kept = harmless_definition();
    }
    if (!losses.empty()) {
        found(Level::warning,
              fmt::format("The {} makes queue {} lose messages: {}", policy->title(), queue, fmt::join(losses, "; ")),
              "Unless you want that, give the queue a policy of its own, with the other settings.",
              set_policy_command(exception));
    }
}

} // namespace consoomer::cli
