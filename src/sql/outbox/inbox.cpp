#include <consoomer/sql/inbox.hpp>

#include "schema.hpp"

#include "sql/drivers/callers_connection.hpp"

#include "common/base64.hpp"
#include <consoomer/detail/config/message_limits.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace consoomer::sql {

namespace {

/// ASCII, so that no character set can change it, and different for different bytes.
std::string inbox_key(std::string_view bytes) {
    constexpr std::string_view mark = "base64:";
    const bool plain = std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= '~'; });
    return plain && !bytes.starts_with(mark) ? std::string{bytes}
                                             : std::string{mark} + consoomer::detail::to_base64(bytes);
}

} // namespace

Inbox::Inbox(std::string_view dsn, std::string_view consumer) : Inbox{parse_dsn(dsn), consumer} {}

Inbox::Inbox(Options options, std::string_view consumer)
    : options_{detail::with_own_table(std::move(options), "consoomer_inbox")} {
    if (consumer.empty() || consumer.size() > 190) {
        throw InvalidArgument{"an inbox needs the name of its consumer, of 1 to 190 bytes, such as \"billing\""};
    }
    consumer_ = inbox_key(consumer);
}

void Inbox::setup(const std::stop_token& stop) const {
    detail::create_if_missing(detail::inbox_schema(options_), options_, stop);
}

std::vector<std::string> Inbox::setup_statements() const {
    return detail::inbox_schema(options_).statements;
}

bool Inbox::first_time(const ConnectionRef& connection, const Envelope& envelope) const {
    const detail::CallersConnection callers{connection, options_};
    const std::string id = envelope.properties().message_id.value_or("");
    if (id.empty()) {
        throw InvalidArgument{"the message has no message_id, so the inbox of " + detail::in_quotes(consumer_) +
                              " cannot recognise a duplicate of it; have its producer set one"};
    }
    consoomer::detail::check_length("property message_id", id);
    if (callers.commits_each_statement()) {
        throw InvalidArgument{"begin a transaction before first_time(): without one, a crash of " +
                              detail::in_quotes(consumer_) + " would leave the message recorded and not handled"};
    }
    const std::string row = detail::table_identifier(options_) + " (consumer, message_id) VALUES ($1, $2)";
    const std::int64_t rows = callers.insert(
        fmt::format(fmt::runtime(detail::outbox_dialect_of(options_).insert_if_new), row), {consumer_, inbox_key(id)});
    if (rows != 0 && rows != 1) { // as the -1 of a failed statement, which must not pass for a repeat
        throw DatabaseError{fmt::format("the insert into table {} reported {} new rows; a callable must return their "
                                        "number, and throw if the statement fails",
                                        detail::in_quotes(options_.table_name), rows)};
    }
    return rows == 1;
}

std::size_t Inbox::prune(Duration age, const std::stop_token& stop) const {
    constexpr std::size_t page = 500;
    if (age < Duration::zero()) {
        throw InvalidArgument{"the age for prune() must not be negative"};
    }
    const auto connection = detail::connect(options_, detail::IfMissing::fail, stop);
    const std::string now = fmt::format("SELECT {}", detail::outbox_dialect_of(options_).now_ms);
    const std::int64_t newest = detail::integer_in(connection->run(now, {}, stop).at(0).at(0)) -
                                std::chrono::ceil<std::chrono::milliseconds>(age).count();
    const std::string table = detail::table_identifier(options_);
    std::size_t pruned = 0;
    // Each page starts where the last one ended, so that none walks past the rows that were deleted before it.
    for (std::int64_t oldest = std::numeric_limits<std::int64_t>::min();;) {
        const detail::Result old = connection->run(
            fmt::format("SELECT message_id, received_ms FROM {} WHERE consumer = $1 AND received_ms BETWEEN {} AND {}"
                        " ORDER BY received_ms LIMIT {}",
                        table, oldest, newest, page),
            {consumer_}, stop);
        if (old.empty()) {
            return pruned;
        }
        detail::Parameters values{consumer_};
        std::vector<std::string> placeholders;
        for (const detail::Cells& cells : old) {
            values.push_back(cells[0]);
            placeholders.push_back('$' + std::to_string(values.size()));
        }
        oldest = detail::integer_in(old.back()[1]);
        connection->run(
            fmt::format("DELETE FROM {} WHERE consumer = $1 AND message_id IN ({}) AND received_ms + 0 <= {}", table,
                        fmt::join(placeholders, ","), newest),
            values, stop);
        pruned += old.size();
    }
}

} // namespace consoomer::sql
