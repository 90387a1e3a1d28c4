#include "merging.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

void lay_over(YamlNode& base, YamlNode top) { // NOLINT(misc-no-recursion): the reader bounds the depth
    if (top.replaces || base.kind != YamlNode::Kind::map || top.kind != YamlNode::Kind::map) {
        const bool adds_nothing = top.is_null() || (top.kind == YamlNode::Kind::list && top.children.empty());
        if (top.replaces || base.kind != YamlNode::Kind::map || !adds_nothing) {
            base = std::move(top);
        }
        return;
    }
    std::map<std::string, YamlNode*> later;
    for (YamlNode& child : top.children) {
        later.emplace(child.key, &child);
    }
    for (YamlNode& child : base.children) {
        if (const auto found = later.extract(child.key)) {
            lay_over(child, std::move(*found.mapped()));
        }
    }
    std::vector<YamlNode*> added;
    for (const auto& [key, child] : later) {
        added.push_back(child);
    }
    std::ranges::sort(added);
    for (YamlNode* child : added) {
        base.children.push_back(std::move(*child));
    }
}

YamlNode wrapped(YamlNode value, std::string key) {
    YamlNode map{.kind = YamlNode::Kind::map, .key = value.key, .location = value.location};
    value.key = std::move(key);
    map.children.push_back(std::move(value));
    return map;
}

/// A single value in place of a map is short for one of the map's keys.
void write_out(YamlNode& node, const char* key_of_text) {
    if (node.kind == YamlNode::Kind::scalar && !node.is_null()) {
        const bool is_flag = node.value.get_if<bool>() != nullptr;
        node = wrapped(node, is_flag ? "enabled" : key_of_text);
    }
}

/// For a map whose keys are Symfony's own, in which a dash counts as an underscore.
void normalize_keys(YamlNode& map, Placeholders& placeholders) {
    for (YamlNode& child : map.children) {
        std::ranges::replace(child.key, '-', '_');
        placeholders.inline_collection(child);
    }
}

void normalize_transport(YamlNode& transport, Placeholders& placeholders) {
    write_out(transport, "dsn");
    normalize_keys(transport, placeholders);
    for (YamlNode& setting : transport.children) {
        if (setting.key == "options") {
            std::ranges::for_each(setting.children, [](YamlNode& option) { option.replaces = true; });
        } else if (setting.key == "retry_strategy" || setting.key == "cooldown_strategy" || setting.key == "inbox") {
            write_out(setting, "service");
            normalize_keys(setting, placeholders);
        }
    }
}

YamlNode normalized_messenger(YamlNode messenger, Placeholders& placeholders) {
    if (messenger.value.get_if<bool>() != nullptr) {
        write_out(messenger, "enabled");
    }
    messenger.allow_keys({"transports", "routing", "failure_transport", "serializer", "default_bus", "buses", "enabled",
                          "reset_on_message", "stop_worker_on_signals", "reject_redelivered_messages", "deduplication",
                          "identity_stamps"});
    normalize_keys(messenger, placeholders);
    for (YamlNode& section : messenger.children) {
        if (section.key == "serializer") {
            normalize_keys(section, placeholders);
        }
        for (YamlNode& entry : section.children) {
            placeholders.inline_collection(entry);
            entry.replaces = section.key == "routing";
            if (section.key == "transports") {
                normalize_transport(entry, placeholders);
            }
        }
    }
    return messenger;
}

/// Without `limiters`, the limiters are the keys themselves.
YamlNode limiters_in(const YamlNode& rate_limiter) {
    const YamlNode* limiters = rate_limiter.kind == YamlNode::Kind::map ? rate_limiter.find("limiters") : nullptr;
    return limiters != nullptr ? *limiters : rate_limiter;
}

/// Without `connections`, the keys are those of the default connection.
YamlNode connections_in(const YamlNode& dbal, Placeholders& placeholders) {
    if (const YamlNode* connections = dbal.find("connections")) {
        return *connections;
    }
    const std::string name = placeholders.text(dbal.find("default_connection"));
    return wrapped(dbal, name.empty() ? "default" : name);
}

YamlNode service_ids_in(const YamlNode& services) {
    YamlNode ids{.kind = YamlNode::Kind::map};
    for (const YamlNode& service : services.children) {
        const YamlNode* inner = service.kind == YamlNode::Kind::map ? service.find("decorates") : nullptr;
        const std::string_view id = inner != nullptr ? inner->value.text().value_or("") : service.key;
        if (id.starts_with("messenger.")) {
            ids.children.push_back({.value = true, .key = std::string{id}, .location = service.location});
        }
    }
    return ids;
}

/// Unlike `find`, it passes over what is no map.
const YamlNode* setting_in(const YamlNode* map, std::string_view name) {
    const bool is_map = map != nullptr && map->kind == YamlNode::Kind::map;
    return is_map ? map->find(name) : nullptr;
}

} // namespace

MergedSettings merge_sections(const std::vector<YamlNode>& sections, Placeholders& placeholders) {
    MergedSettings merged;
    for (const YamlNode& section : sections) {
        for (const YamlNode* parent : {section.find("framework"), &section}) {
            if (const YamlNode* messenger = parent != nullptr ? parent->find("messenger") : nullptr) {
                lay_over(merged.messenger, normalized_messenger(*messenger, placeholders));
            }
            if (const YamlNode* limiters = setting_in(parent, "rate_limiter")) {
                lay_over(merged.rate_limiter, limiters_in(*limiters));
            }
            for (const auto& [name, into] : {std::pair{"cache", &merged.cache}, {"serializer", &merged.serializer}}) {
                if (const YamlNode* found = setting_in(parent, name); found != nullptr && !found->children.empty()) {
                    lay_over(*into, *found);
                }
            }
        }
        if (const YamlNode* secret = section.descend({"framework", "secret"})) {
            merged.secret = *secret;
        }
        if (const YamlNode* dbal = setting_in(section.find("doctrine"), "dbal")) {
            lay_over(merged.connections, connections_in(*dbal, placeholders));
        }
        if (const YamlNode* services = section.find("services")) {
            lay_over(merged.services, service_ids_in(*services));
        }
    }
    return merged;
}

} // namespace consoomer::detail::messaging
