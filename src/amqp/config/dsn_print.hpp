#pragma once

#include "dsn_table.hpp"
#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/options.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

// Options as a table or a DSN. `shown(field)` is the reverse of `read`. Nothing here touches the password.
namespace consoomer::detail::dsn {

template <class Group>
Table table_of(const Group& group);

inline Field shown(bool flag) {
    return flag;
}

inline Field shown(const std::string& text) {
    return text;
}

inline Field shown(const Table& arguments) {
    return arguments;
}

inline Field shown(std::size_t count) {
    return std::in_range<std::int64_t>(count) ? Field{static_cast<std::int64_t>(count)} : Field{std::uint64_t{count}};
}

inline Field shown(Duration duration) {
    return std::chrono::duration<double>{duration}.count();
}

inline Field shown(Duration duration, InMicroseconds /*unit*/) {
    return std::int64_t{duration.count()};
}

inline Field shown(std::chrono::seconds seconds) {
    return std::int64_t{seconds.count()};
}

inline Field shown(DeliveryMode mode) {
    return static_cast<std::int64_t>(mode);
}

template <class Enum>
    requires std::is_enum_v<Enum>
Field shown(Enum value) {
    return names_of(value).at(static_cast<std::size_t>(value));
}

inline Field shown(const StreamOffset& offset) {
    if (const auto* position = std::get_if<StreamPosition>(&offset)) {
        return stream_positions.at(static_cast<std::size_t>(*position));
    }
    if (const auto* time = std::get_if<Timestamp>(&offset)) {
        return to_rfc3339(*time);
    }
    if (const auto* age = std::get_if<std::chrono::seconds>(&offset)) {
        return std::to_string(age->count()) + 's';
    }
    return static_cast<std::int64_t>(std::get<std::uint64_t>(offset));
}

inline Field shown(const ExchangeFlags& flags) {
    return shown((flags.durable ? durable_bit : 0) | (flags.passive ? passive_bit : 0) |
                 (flags.auto_delete ? auto_delete_bit : 0) | (flags.internal ? internal_bit : 0));
}

inline Field shown(const QueueFlags& flags) {
    return shown((flags.durable ? durable_bit : 0) | (flags.passive ? passive_bit : 0) |
                 (flags.exclusive ? exclusive_bit : 0) | (flags.auto_delete ? auto_delete_bit : 0));
}

template <class T>
Field shown(const std::optional<T>& optional) {
    return optional ? shown(*optional) : Field{};
}

inline Field shown(const std::vector<std::string>& list) {
    return Array(list.begin(), list.end());
}

inline Field shown(const std::vector<QueueOptions>& queues) {
    Table table;
    for (const QueueOptions& queue : queues) {
        table.set(queue.name, table_of(queue));
    }
    return table;
}

inline Field shown(const std::vector<ExchangeBinding>& bindings) {
    Array array;
    for (const ExchangeBinding& binding : bindings) {
        array.emplace_back(table_of(binding));
    }
    return array;
}

template <class Group>
Table table_of(const Group& group) {
    Table table;
    for_each_option(group, [&table](std::string_view name, const auto& field, auto... unit) {
        table.set(std::string{name}, shown(field, unit...));
    });
    return table;
}

/// `options` with what was not given filled in.
inline Options with_defaults(Options options) {
    options.connection.login_retry_timeout = login_retry_timeout_of(options.connection, options.tls);
    options.publish.publisher_confirms = send_waits_for_confirm(options.publish);
    options.publish.confirm_timeout = confirm_timeout_of(options.publish);
    options.delay.exchange_name = delay_exchange_of(options);
    options.delay.queue_type = delay_queue_type_of(options);
    options.consume.stream_offset = options.consume.stream_offset.value_or(StreamPosition::next);
    TopologyOptions& topology = options.topology;
    topology.exchange_type = exchange_type_of(topology);
    if (!topology.queues.empty()) {
        topology.queues = queues_of(topology);
    } else if (!topology.queue.empty()) {
        topology.binding_keys = queues_of(topology).front().binding_keys;
    }
    return options;
}

inline Table effective_table_of(const Options& options) {
    Array hosts;
    for (const Host& host : options.connection.hosts) {
        hosts.emplace_back(Table{{"host", host.name}, {"port", std::int64_t{port_of(host, options.tls)}}});
    }
    Table table{{"hosts", std::move(hosts)},
                {"user", options.connection.user},
                {"vhost", options.connection.vhost},
                {"exchange", options.topology.exchange}};
    for (const auto& [name, value] : table_of(with_defaults(options))) {
        table.set(name, value);
    }
    return table;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the caller's own tables
inline void append_parameters(std::string& query, const std::string& key, const Field& value) {
    if (const auto* table = value.get_if<Table>()) {
        for (const auto& [name, part] : *table) {
            const std::size_t size_before = query.size();
            const std::string part_key = key + '[' + percent_encoded(name) + ']';
            append_parameters(query, part_key, part);
            if (key == "queues" && query.size() == size_before) {
                append_parameters(query, part_key, "");
            }
        }
    } else if (const auto* array = value.get_if<Array>()) {
        for (std::size_t i = 0; i < array->size(); ++i) {
            append_parameters(query, key + '[' + std::to_string(i) + ']', (*array)[i]);
        }
    } else if (const auto text = scalar_text(value)) {
        query += (query.empty() ? "?" : "&") + key + '=' + percent_encoded(*text, "-._~/:*{}");
    }
}

inline std::string redacted_dsn_of(const Options& options) {
    std::string text = options.tls.enabled ? "amqps-consoomer://" : "amqp-consoomer://";
    text += percent_encoded(options.connection.user) + ":***@";
    for (const Host& host : options.connection.hosts) {
        const std::string name = percent_encoded(host.name, "-._:");
        text += text.ends_with('@') ? "" : ",";
        text += has(name, ":") ? '[' + name + ']' : name;
        text += host.port ? ':' + std::to_string(*host.port) : "";
    }
    text += '/' + percent_encoded(options.connection.vhost) + '/' + percent_encoded(options.topology.exchange);

    std::string query;
    const Table defaults = table_of(Options{});
    for (const auto& [name, value] : table_of(options)) {
        if (value != defaults.at(name) && name != "ssl" && name != "read_timeout") {
            append_parameters(query, name, value);
        }
    }
    return text + query;
}

} // namespace consoomer::detail::dsn
