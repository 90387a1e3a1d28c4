#pragma once

#include "rabbitmq.hpp"

#include <consoomer/envelope.hpp>

#include <string>
#include <string_view>

// Between our values and rabbitmq-c's structs.
namespace consoomer::detail {

/// The result points into `table` and `pool`.
amqp_table_t to_amqp(const Table& table, Pool& pool);

Table from_amqp(const amqp_table_t& table);
/// Replaces the headers and all properties of `content`.
void from_amqp(const amqp_basic_properties_t& wire, Content& content);

/// Whether the headers among these encoded properties are too deep to decode. rabbitmq-c recurses once for each
/// level: old releases until the stack overflows, new ones until they fail.
bool nests_too_deep(std::string_view encoded_properties);
/// The same properties, with each header that is too deep turned into a byte array that holds its encoded value.
std::string with_deep_headers_as_bytes(std::string_view encoded_properties);

} // namespace consoomer::detail
