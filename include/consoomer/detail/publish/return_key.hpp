#pragma once

#include <consoomer/envelope.hpp>

#include <cstddef>
#include <functional>
#include <string_view>

namespace consoomer::detail {

/// Hashes of what the broker echoes when it returns a message, which is all there is to tell whose return it is.
struct ReturnKey {
    std::size_t id = 0;
    /// No other message has this id, so the rest need not be compared.
    bool unique = false;
    std::size_t route_and_body = 0;
    std::size_t headers = 0;

    static ReturnKey of_unique_id(std::string_view message_id) { return {.id = hash(message_id), .unique = true}; }

    static ReturnKey of(std::string_view message_id, std::string_view exchange, std::string_view routing_key,
                        std::string_view body, const Headers& headers) {
        ReturnKey key{.id = hash(message_id),
                      .route_and_body = mix(mix(hash(exchange), hash(routing_key)), hash(body))};
        for (const TableEntry& header : headers) {
            // The broker removes BCC, and its own additions begin with "x-". It may reorder the rest.
            key.headers += header.name == "BCC" || header.name.starts_with("x-") ? 0 : hash(header);
        }
        return key;
    }

    [[nodiscard]] bool matches(const ReturnKey& echo, bool compare_headers) const {
        return id == echo.id &&
               (unique || (route_and_body == echo.route_and_body && (!compare_headers || headers == echo.headers)));
    }

private:
    static std::size_t mix(std::size_t seed, std::size_t value) { return (seed * 1'000'003) ^ (value + (seed >> 7U)); }
    static std::size_t hash(std::string_view text) { return std::hash<std::string_view>{}(text); }
    static std::size_t hash(const TableEntry& entry) { return mix(hash(entry.name), hash_value(entry.value)); }

    static std::size_t hash_value(const Field& field) {
        if (const auto text = field.text()) {
            return hash(*text);
        }
        if (const auto integer = field.integer()) { // the broker may change its width
            return std::hash<std::int64_t>{}(*integer);
        }
        std::size_t sum = field.value().index();
        if (const auto* table = field.get_if<Table>()) {
            for (const TableEntry& entry : *table) {
                sum += hash(entry);
            }
        } else if (const auto* array = field.get_if<Array>()) {
            for (const Field& element : *array) {
                sum = mix(sum, hash_value(element));
            }
        }
        return mix(sum, scalar<bool>(field) + scalar<float>(field) + scalar<double>(field) +
                            member(field, &Decimal::value) + member(field, &Timestamp::seconds));
    }

    template <class T>
    static std::size_t scalar(const Field& field) {
        const T* value = field.get_if<T>();
        return value != nullptr ? std::hash<T>{}(*value) : 0;
    }

    template <class T, class Member>
    static std::size_t member(const Field& field, Member T::* part) {
        const T* value = field.get_if<T>();
        return value != nullptr ? std::hash<Member>{}(value->*part) : 0;
    }
};

} // namespace consoomer::detail
