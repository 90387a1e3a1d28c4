#pragma once

#include "dsn_query.hpp"
#include "dsn_table.hpp"
#include "dsn_url.hpp"
#include "dsn_values.hpp"
#include <consoomer/options.hpp>

#include <string>
#include <string_view>
#include <vector>

// What the path and the settings of an amqp-consoomer:// DSN mean.
namespace consoomer::detail::dsn {

inline void read(const Setting& setting, std::vector<QueueOptions>& queues);
inline void read(const Setting& setting, std::vector<ExchangeBinding>& bindings);

/// Reads `setting` into the option `name` of `group`. False if there is no such option.
template <class Group>
bool try_read_option(std::string_view name, const Setting& setting, Group& group) {
    bool known = false;
    for_each_option(group, [&](std::string_view option, auto& field, auto... unit) {
        if (option == name) {
            known = true;
            if (!setting.is_null()) {
                read(setting, field, unit...);
            }
        }
    });
    return known;
}

template <class Group>
void read_option(std::string_view name, const Setting& setting, Group& group) {
    if (!try_read_option(name, setting, group)) {
        refuse_unknown(setting, name, option_names<Group>());
    }
}

inline void read(const Setting& setting, std::vector<QueueOptions>& queues) {
    queues.clear();
    for (const Setting& entry : children_of(setting)) {
        if (entry.listed && (entry.is_group || entry.is_blank())) {
            refuse(entry.label + " names no queue; write queues[]=name or queues[name][binding_keys][]=key");
        }
        if (is_digits(entry.name) && !entry.is_group && !entry.is_blank()) {
            queues.push_back({.name = text_of(entry)});
            continue;
        }
        queues.push_back({.name = entry.name});
        for (const Setting& part : children_of(entry)) {
            read_option(part.name, part, queues.back());
        }
    }
}

inline void read(const Setting& setting, std::vector<ExchangeBinding>& bindings) {
    bindings.clear();
    for (const Setting& entry : children_of(setting)) {
        if (!entry.is_group) {
            refuse(entry.label + " needs the form exchange_bindings[0][target]=name");
        }
        bindings.emplace_back();
        for (const Setting& part : entry.children) {
            read_option(part.name, part, bindings.back());
        }
    }
}

/// One top-level setting that is one of our options.
inline void read_setting(const Setting& setting, Options& options) {
    if (setting.name == "delay" && setting.is_group) {
        for (const Setting& part : setting.children) {
            read_option("delay." + part.name, part, options);
        }
        return;
    }
    if (setting.name == "queue" && setting.repeated) {
        refuse("option 'queue' is given more than once; for several queues write queues[]=a&queues[]=b");
    }
    if (setting.name == "prefetch" || setting.name == "prefetch_count") {
        refuse(setting.label + " is unknown; did you mean 'max_unacked_messages'?");
    }
    if (setting.name == "queue_name") { // as an SQL transport calls it
        refuse(setting.label + " is unknown; did you mean 'queue'?");
    }
    if (setting.name == passphrase_option) {
        if (!setting.is_null()) {
            read(setting, options.tls.key_passphrase);
        }
        return;
    }
    const bool had_tls = options.tls.enabled;
    read_option(setting.name, setting, options);
    if (had_tls && !options.tls.enabled) {
        refuse("option 'ssl' cannot turn off the TLS that the scheme or the program asks for; remove it");
    }
}

inline void read_path(const Url& url, Options& options) {
    std::string_view path = url.path.substr(url.path.empty() ? 0 : 1);
    path.remove_suffix(path.ends_with('/') ? 1 : 0);
    if (path.empty()) {
        return;
    }
    const std::vector<std::string_view> segments = split(path, '/');
    if (segments.size() > 2) {
        refuse("the DSN's path has more than two segments; it is /vhost/exchange, with a '/' in a name written as %2f");
    }
    if (segments.size() == 1 && !url.hosts.empty()) {
        refuse("the DSN's path names a vhost but no exchange; write /vhost/exchange, or /%2f/exchange for the vhost /");
    }
    if (has(path, "&") && has(path, "=")) {
        refuse("the DSN's path runs into its options; put a '?' before the first option, or write the '&' as %26");
    }
    const auto decoded = [](std::string_view segment, const std::string& where) {
        refuse_leftovers(segment, where);
        return percent_decoded(segment, Dialect::consoomer, where);
    };
    const bool has_vhost = segments.size() == 2 && !segments.front().empty();
    options.connection.vhost = has_vhost ? decoded(segments.front(), "the DSN's vhost") : "/";
    options.topology.exchange = decoded(segments.back(), "the DSN's exchange");
}

inline void read_consoomer_dsn(const Url& url, const Table& beneath, Options& options, Warnings& warnings) {
    read_credentials(url, Dialect::consoomer, options.connection);
    read_path(url, options);
    for (const Setting& setting : settings_of(url.query, beneath, Dialect::consoomer, warnings).children) {
        for (const std::string_view part : {"host", "port", "user", "password", "vhost", "exchange"}) {
            if (setting.name == part) {
                refuse(in_quotes(part) + " cannot be set as an option; it belongs before the '?', as in "
                                         "amqp-consoomer://user:password@host:port/vhost/exchange");
            }
        }
        read_setting(setting, options);
    }
    const TopologyOptions& topology = options.topology;
    // Only a warning: the PHP package's producers often carry it, and their DSNs should work unchanged.
    if (!topology.routing_key.empty() && topology.queue.empty() && topology.queues.empty()) {
        warnings.emplace_back("option 'routing_key' is a queue's binding key, and the DSN has no queue; to publish "
                              "with a key, set default_publish_routing_key");
    }
}

} // namespace consoomer::detail::dsn
