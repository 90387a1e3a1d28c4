#pragma once

#include "dsn_read.hpp"
#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/options.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What Symfony Messenger's amqp:// DSN means. PHP and C++ declare the same things only if they read it alike.
namespace consoomer::detail::dsn {

class SymfonyReader {
public:
    SymfonyReader(Options& options, Warnings& warnings) : options_{&options}, warnings_{&warnings} {}

    void read_dsn(const Url& url, const Table& beneath) {
        if (has(url.query, "#")) {
            refuse("the DSN's query has a raw '#', after which Symfony reads nothing; percent-encode it as %23");
        }
        TopologyOptions& topology = options_->topology;
        topology.exchange_type = "fanout";
        topology.declare_queues_on_send = true;
        options_->delay.symfony_exchange = "delays";
        read_vhost_and_exchange(url.path);
        const std::string default_queue = topology.exchange;

        for (const Setting& setting : settings_of(url.query, beneath, Dialect::symfony, *warnings_).children) {
            if (!read_login(setting) && !read_tls(setting, url.tls) && !read_group(setting) && !read_tuning(setting)) {
                read_our_option(setting);
            }
        }
        // Unlike the host, the credentials before the '@' win over the options.
        read_credentials(url, Dialect::symfony, options_->connection);
        if (!has_queues_ && topology.queues.empty() && topology.queue.empty()) {
            topology.queues.push_back({.name = default_queue});
        }
        if (!has_mandatory_ && topology.queues.empty() && topology.queue.empty()) { // a broadcast
            options_->publish.mandatory = false;
        }
        if (topology.exchange.empty()) {
            topology.exchange = default_exchange_alias;
        }
        spell_out_durability();
    }

private:
    static bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
        return std::ranges::find(names, name) != names.end();
    }

    void read_vhost_and_exchange(std::string_view path) {
        path.remove_prefix(std::min(path.find_first_not_of('/'), path.size()));
        const std::vector<std::string_view> segments = split(path.substr(0, path.find_last_not_of('/') + 1), '/');
        for (const std::string_view segment : segments) {
            refuse_leftovers(segment, "the DSN's path");
        }
        if (!segments.front().empty()) {
            options_->connection.vhost = form_decoded(segments.front(), Dialect::symfony, "the DSN's vhost");
        }
        std::string& exchange = options_->topology.exchange;
        if (segments.size() > 1) {
            exchange = segments[1]; // Symfony does not percent-decode it.
        } else if (exchange.empty()) {
            exchange = "messages";
        }
        if (segments.size() > 2) {
            warnings_->emplace_back(
                "the DSN's path has more than /vhost/exchange; the rest is ignored, as it is in Symfony");
        }
    }

    bool read_login(const Setting& setting) {
        ConnectionOptions& connection = options_->connection;
        if (setting.name == "host") {
            const std::string text = text_of(setting);
            std::vector<Host> hosts = is_ipv6(text) ? std::vector<Host>(1, Host{.name = text}) : read_hosts(text);
            for (Host& host : hosts) {
                host.port = host.port || connection.hosts.empty() ? host.port : connection.hosts.front().port;
            }
            connection.hosts = std::move(hosts);
        } else if (setting.name == "port") {
            const std::uint64_t port = to_count(text_of(setting)).value_or(0);
            if (port == 0 || !std::in_range<std::uint16_t>(port)) {
                refuse(setting.label + " takes a number from 1 to 65535");
            }
            for (Host& host : connection.hosts) {
                host.port = static_cast<std::uint16_t>(port);
            }
        } else if (setting.name == "vhost") {
            connection.vhost = setting.is_blank() ? "/" : text_of(setting);
        } else if (is_one_of(setting.name, {"user", "login", "password"})) {
            read(setting, setting.name == "password" ? connection.password : connection.user);
        } else {
            return false;
        }
        return true;
    }

    bool read_tls(const Setting& setting, bool tls_scheme) {
        if (is_one_of(setting.name, {"cacert", "cert", "key", "verify"})) {
            // Symfony drops them without TLS, so that one file can serve development and production.
            if (tls_scheme || options_->tls.enabled) {
                read_option("ssl_" + setting.name, setting, *options_);
            }
            return true;
        }
        if (setting.name == "sasl_method" && is_one_of(text_of(setting), {"0", "1"})) {
            options_->tls.sasl_method = text_of(setting) == "1" ? SaslMethod::external : SaslMethod::plain;
            return true;
        }
        return false;
    }

    bool read_group(const Setting& setting) {
        if (setting.name == "exchange") {
            read_exchange(setting);
        } else if (setting.name == "queues") {
            read_queues(setting);
        } else if (setting.name == "delay") {
            for (const Setting& part : children_of(setting)) {
                if (part.name == "exchange_name") {
                    read(part, options_->delay.symfony_exchange);
                } else if (!is_one_of(part.name,
                                      {"queue_name_pattern", "arguments", "daily_delay_queues", "granularity"})) {
                    read_option("delay." + part.name, part, *options_);
                }
            }
        } else {
            return false;
        }
        return true;
    }

    /// `true` stands for the default queue, and `false` for none.
    void read_queues(const Setting& setting) {
        options_->topology.queues.clear();
        bool default_queue = false;
        if (!setting.is_group && is_one_of(lower_case(text_of(setting)), {"true", "false", "1", "0"})) {
            read(setting, default_queue);
        } else {
            for (const Setting& entry : children_of(setting)) {
                options_->topology.queues.push_back(queue_of(entry));
            }
        }
        has_queues_ = !default_queue;
    }

    /// The options whose values mean something else to Symfony than to us, or matter only to PHP's connection.
    bool read_tuning(const Setting& setting) {
        if (setting.name == "confirm_timeout") {
            if (!setting.is_blank()) {
                read(setting, options_->publish.confirm_timeout);
                options_->publish.publisher_confirms = options_->publish.publisher_confirms.value_or(true);
            }
            return true;
        }
        if (setting.name == "auto_setup" && setting.is_blank()) {
            options_->topology.auto_setup = false;
            return true;
        }
        // Symfony before 6.0 ignores unknown options. Whoever wrote these may have meant one that it knows.
        if (is_one_of(setting.name, {"connection_timeout", "queue_name"})) {
            warnings_->push_back(setting.label + " means nothing to Symfony's AMQP transport, and is ignored");
            return true;
        }
        // Its standard messenger.yaml has the first two whatever the DSN is. The rest are other AMQP clients'.
        if (is_one_of(setting.name,
                      {"use_notify", "check_delayed_interval", "lazy", "keepalive", "read_write_timeout"})) {
            return true;
        }
        // Its zero is no limit on a socket read; ours would make get() spin.
        const bool unlimited_read = setting.name == "read_timeout" && to_count(text_of(setting)) == 0U;
        return unlimited_read || is_one_of(setting.name, {"frame_max", "channel_max", "prefetch_count"}) ||
               (setting.name == "retry" && setting.is_group);
    }

    void read_our_option(const Setting& setting) {
        std::vector<std::string_view> names = option_names<Options>();
        if (std::ranges::find(names, setting.name) == names.end()) {
            names.insert(names.begin(), {"host", "port", "vhost", "user", "login", "password", "exchange", "delay",
                                         "cacert", "cert", "key", "verify", "frame_max", "channel_max"});
            refuse_unknown(setting, setting.name, names);
        }
        read_setting(setting, *options_);
        has_mandatory_ = has_mandatory_ || setting.name == "mandatory";
    }

    void read_exchange(const Setting& setting) {
        TopologyOptions& topology = options_->topology;
        for (const Setting& part : children_of(setting)) {
            if (part.is_null()) {
                continue;
            }
            if (part.name == "name") {
                read(part, topology.exchange);
            } else if (part.name == "type") {
                read(part, topology.exchange_type);
            } else if (part.name == "default_publish_routing_key") {
                read(part, options_->publish.default_publish_routing_key);
            } else if (part.name == "flags") {
                read(part, topology.exchange_flags);
                has_exchange_flags_ = true;
            } else if (part.name == "arguments") {
                read_unconverted(part, topology.exchange_arguments);
            } else if (part.name == "bindings") {
                for (const Setting& source : children_of(part)) {
                    topology.exchange_bindings.push_back(binding_to(source));
                }
            } else {
                refuse_unknown(part, part.name,
                               {"name", "type", "default_publish_routing_key", "flags", "arguments", "bindings"});
            }
        }
    }

    static ExchangeBinding binding_to(const Setting& source) {
        ExchangeBinding binding{.target = source.name};
        for (const Setting& part : children_of(source)) {
            if (part.name == "binding_arguments") {
                read_unconverted(part, binding.arguments);
            } else if (part.name != "binding_keys") {
                refuse_unknown(part, part.name, {"binding_keys", "binding_arguments"});
            } else if (part.is_group) {
                read(part, binding.routing_keys);
            }
        }
        if (source.listed || binding.routing_keys.empty()) {
            refuse(source.label + " needs the source exchange's name and a list of keys, as in "
                                  "exchange[bindings][name][binding_keys][]=key");
        }
        return binding;
    }

    static QueueOptions queue_of(const Setting& entry) {
        if (entry.listed) {
            refuse(entry.label + " is a list, whose queues Symfony would name 0, 1 and so on; write queues[name]");
        }
        QueueOptions queue{.name = entry.name};
        for (const Setting& part : entry.children) {
            if (part.name == "arguments") {
                read_unconverted(part, queue.arguments);
                convert_types(part, queue.arguments);
            } else if (part.name == "binding_arguments") {
                read_unconverted(part, queue.binding_arguments);
            } else if (part.name == "bindings") {
                refuse(part.label + " is not supported; bind the queue with binding_keys and binding_arguments");
            } else if (part.name == "binding_keys" && !part.is_null() && part.children.empty()) {
                refuse(part.label + " must be a list of at least one key; Symfony would leave the queue unbound");
            } else {
                read_option(part.name, part, queue);
            }
        }
        return queue;
    }

    static void read_unconverted(const Setting& setting, Table& arguments) {
        for (const Setting& argument : children_of(setting)) {
            arguments.set(argument.name, argument_of(argument));
        }
    }

    /// Symfony casts only some of these, and sends the others as text, which the broker does not honour.
    static void convert_types(const Setting& setting, Table& arguments) {
        for (const Setting& argument : setting.children) {
            if (is_boolean_argument(argument.name)) {
                arguments.set(argument.name, boolean_argument_of(argument));
            }
            if (!is_integer_argument(argument.name)) {
                continue;
            }
            const std::string text = text_of(argument);
            const std::optional<double> real = to_real(trimmed(text));
            if (!real || std::abs(*real) >= 0x1p63) {
                refuse(argument.label + " takes an integer");
            }
            if (!argument.value.integer()) {
                arguments.set(argument.name, to_number<std::int64_t>(text).value_or(static_cast<std::int64_t>(*real)));
            }
        }
    }

    /// Symfony's flags replace the default of durable, while ours add to `durable`. So when a mask lacks that bit,
    /// `durable` goes off and the others get the bit.
    void spell_out_durability() {
        TopologyOptions& topology = options_->topology;
        const bool transient_exchange = has_exchange_flags_ && !topology.exchange_flags.durable;
        const auto is_transient = [](const QueueOptions& queue) { return queue.flags && !queue.flags->durable; };
        if (!topology.durable || (!transient_exchange && std::ranges::none_of(topology.queues, is_transient))) {
            return;
        }
        if (!std::ranges::all_of(topology.queues, is_transient) || topology.queues.empty()) {
            options_->delay.queue_type = delay_queue_type_of(*options_);
        }
        topology.durable = false;
        topology.exchange_flags.durable = !transient_exchange;
        topology.queue_flags.durable = !topology.queues.empty() || !topology.queue.empty();
    }

    Options* options_;
    Warnings* warnings_;
    bool has_queues_ = false;
    bool has_mandatory_ = false;
    bool has_exchange_flags_ = false;
};

} // namespace consoomer::detail::dsn
