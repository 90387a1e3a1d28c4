#include "dialect.hpp"

#include <fmt/format.h>

#include <cstdint>

namespace consoomer::sql::detail {

namespace {

std::uint32_t crc32(std::string_view text) {
    std::uint32_t crc = ~0U;
    for (const char c : text) {
        crc ^= static_cast<unsigned char>(c);
        for (int bit = 0; bit < 8; ++bit) {
            crc = (crc >> 1U) ^ ((crc & 1U) * 0xEDB88320U);
        }
    }
    return ~crc;
}

} // namespace

std::string index_name(const Options& options) {
    return fmt::format("IDX_{:X}{:X}{:X}{:X}{:X}", crc32(options.table_name), crc32("queue_name"),
                       crc32("available_at"), crc32("delivered_at"), crc32("id"));
}

std::string index_definition(const Options& options) {
    return fmt::format("{} ON {} (queue_name, available_at, delivered_at, id)", index_name(options),
                       table_identifier(options));
}

void create_table_if_missing(Connection& connection, const Options& options, const std::stop_token& stop) {
    if (const Dialect& dialect = dialect_of(options); !dialect.table_exists(connection, options, stop)) {
        dialect.create_table(connection, options, stop);
    }
}

} // namespace consoomer::sql::detail
