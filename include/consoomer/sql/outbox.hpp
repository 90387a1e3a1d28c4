#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>
#include <consoomer/messenger/encoded_message.hpp>
#include <consoomer/sql/connection_ref.hpp>
#include <consoomer/sql/options.hpp>
#include <consoomer/sql/transport.hpp>

#include <cstddef>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::sql {

namespace detail {
struct OutboxState;
}

/// The committed rows of an outbox that no relay has sent.
struct OutboxBacklog {
    std::size_t waiting = 0;
    /// Of the first waiting row, since it was added. Zero if there is none.
    Duration oldest_age{0};
    /// Rows that were refused for good, and wait for a person.
    std::size_t set_aside = 0;
};

/// A table in the caller's own database for messages that must be sent if, and only if, a transaction commits. A
/// `Relay` sends them. docs/outbox.md describes the table.
///
/// Every method may be called from any thread, and copies are cheap. Only `add` uses the caller's connection. The other
/// calls connect by the DSN, and wait and throw as those of `sql::Transport` do.
class CONSOOMER_API Outbox {
public:
    /// The table is `consoomer_outbox`, unless `table_name` is given. No I/O. Throws `InvalidArgument`.
    explicit Outbox(std::string_view dsn);
    explicit Outbox(Options options);
    /// A move is a copy, so no outbox is ever empty.
    Outbox(const Outbox&) = default;
    Outbox& operator=(const Outbox&) = default;
    ~Outbox() = default;

    /// Creates the tables that are missing. Any number of processes may do so at once.
    void setup(const std::stop_token& stop = {}) const;
    /// What `setup()` runs, for a migration. No I/O.
    [[nodiscard]] std::vector<std::string> setup_statements() const;
    [[nodiscard]] bool table_exists(const std::stop_token& stop = {}) const;

    /// Inserts one row in the transaction that is open on `connection`, and returns the message's `message_id`, which
    /// is a new UUID if it had none. With no open transaction, the row is committed at once.
    ///
    /// Throws `InvalidArgument`, before any statement, for a message that no broker could take or a connection to
    /// another kind of database. Throws `DatabaseError` if the statement fails; roll back then. What a callable throws
    /// passes through.
    std::string add(const ConnectionRef& connection, const Envelope& envelope) const;
    /// The same for what `Bus::encode` gives: one row, and one id, for each transport of its route.
    std::vector<std::string> add(const ConnectionRef& connection, const messenger::EncodedMessage& message) const;

    /// It counts the rows, which takes longer the more there are.
    [[nodiscard]] OutboxBacklog backlog(const std::stop_token& stop = {}) const;

    /// Where the rows that were set aside are: `sql::Transport{outbox.failed_options()}` lists and removes them.
    [[nodiscard]] const Options& failed_options() const noexcept;
    /// Adds the envelope of such a row to the outbox again, with its `message_id` and its route, and commits. Removing
    /// the row is the caller's job, as through `Transport::send_back`. Throws `InvalidArgument` as `add` does.
    void put_back(const Envelope& set_aside, const std::stop_token& stop = {}) const;

    [[nodiscard]] const Options& options() const noexcept;

private:
    std::shared_ptr<detail::OutboxState> state_;
};

} // namespace consoomer::sql
