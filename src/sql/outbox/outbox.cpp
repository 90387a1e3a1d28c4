#include <consoomer/sql/outbox.hpp>

#include "outbox_table.hpp"

#include "sql/drivers/callers_connection.hpp"
#include "sql/queue/queue.hpp"

namespace consoomer::sql {

struct detail::OutboxState {
    explicit OutboxState(Options given) : options{with_own_table(std::move(given), "consoomer_outbox")} {}

    Options options;
    Queue failed{failed_queue_of(options)};
};

Outbox::Outbox(std::string_view dsn) : Outbox{parse_dsn(dsn)} {}

Outbox::Outbox(Options options) : state_{std::make_shared<detail::OutboxState>(std::move(options))} {}

const Options& Outbox::options() const noexcept {
    return state_->options;
}

const Options& Outbox::failed_options() const noexcept {
    return state_->failed.options();
}

void Outbox::setup(const std::stop_token& stop) const {
    detail::create_if_missing(detail::outbox_schema(options()), options(), stop);
}

std::vector<std::string> Outbox::setup_statements() const {
    return detail::outbox_schema(options()).statements;
}

bool Outbox::table_exists(const std::stop_token& stop) const {
    return detail::tables_exist(detail::outbox_schema(options()).tables, options(), stop);
}

std::string Outbox::add(const ConnectionRef& connection, const Envelope& envelope) const {
    return add(connection, messenger::EncodedMessage{{{.envelope = envelope}}}).front();
}

std::vector<std::string> Outbox::add(const ConnectionRef& connection, const messenger::EncodedMessage& message) const {
    const detail::CallersConnection callers{connection, options()};
    // All rows are made first, so that a wrong one inserts nothing.
    std::vector<std::string> ids;
    std::vector<detail::Insert> inserts;
    for (const messenger::EncodedMessage::Copy& copy : message.copies) {
        detail::NewOutboxRow made = detail::outbox_row_for(copy);
        ids.push_back(std::move(made.message_id));
        inserts.push_back(detail::insert_of(std::move(made.row), options()));
    }
    for (const detail::Insert& insert : inserts) {
        if (const std::int64_t rows = callers.insert(insert.sql, insert.parameters); rows != 1) {
            throw DatabaseError{"the insert into table " + detail::in_quotes(options().table_name) + " reported " +
                                std::to_string(rows) +
                                " new rows; a callable must return their number, and no trigger may discard one"};
        }
    }
    return ids;
}

OutboxBacklog Outbox::backlog(const std::stop_token& stop) const {
    return detail::OutboxTable{*detail::connect(options(), detail::IfMissing::fail, stop), options(), stop}.backlog();
}

void Outbox::put_back(const Envelope& set_aside, const std::stop_token& stop) const {
    const detail::Insert insert =
        detail::insert_of(detail::outbox_row_for(detail::message_set_aside(set_aside)).row, options());
    state_->failed.lease(stop)->run(insert.sql, insert.parameters, stop);
}

} // namespace consoomer::sql
