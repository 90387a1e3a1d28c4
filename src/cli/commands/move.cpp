#include "browsing.hpp"
#include "cli/terminal/console.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"
#include "common/confirm_grace.hpp"
#include "common/pacer.hpp"
#include "copies.hpp"
#include "symfony_encoder.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace consoomer::cli {
namespace {

using AwaitSend = messenger::DeadLetterQueue::AwaitSend;

class MoveDestination {
public:
    virtual ~MoveDestination() = default;

    /// Throws if it cannot be reached, before any message is taken for it.
    virtual void prepare(const std::stop_token& stop) = 0;
    virtual AwaitSend send(const Envelope& message, std::chrono::milliseconds delay, const std::stop_token& stop) = 0;
};

class BrokerMoveDestination : public MoveDestination {
public:
    explicit BrokerMoveDestination(Options options) : transport_{std::move(options)} {}

    void prepare(const std::stop_token& stop) override {
        transport_.connect(stop);
        create_missing_queues(transport_, stop);
    }

    AwaitSend send(const Envelope& message, std::chrono::milliseconds delay, const std::stop_token& stop) override {
        if (loses_user_id(transport_.options(), message) && !std::exchange(warned_, true)) {
            warn_of_lost_user_id();
        }
        const Envelope copy = copy_for(transport_.options(), message).with(DelayStamp{delay});
        return [this, stop, sent = std::make_shared<Confirmation>(transport_.send_async(copy, stop))] {
            grace_.wait(*sent, stop);
        };
    }

private:
    QuickClosingTransport transport_;
    detail::ConfirmGrace grace_;
    bool warned_ = false;
};

/// The sends that are begun together share a transaction.
class TableMoveDestination : public MoveDestination {
public:
    explicit TableMoveDestination(sql::Options options) : transport_{std::move(options)} {}

    void prepare(const std::stop_token& stop) override {
        if (!transport_.table_exists(stop) && !transport_.options().auto_setup) {
            throw CommandError{no_table_at(transport_.options())};
        }
    }

    AwaitSend send(const Envelope& message, std::chrono::milliseconds delay, const std::stop_token& /*stop*/) override {
        if (!open_ || open_->tried) {
            open_ = std::make_shared<Transaction>();
        }
        open_->rows.push_back(copy_for_table(message).with(DelayStamp{delay}));
        return [this, transaction = open_] { commit(*transaction); };
    }

private:
    struct Transaction {
        std::vector<Envelope> rows;
        bool tried = false;
        std::exception_ptr failure;
    };

    /// It takes no stop token: a commit that is given up may still happen, and make duplicates.
    void commit(Transaction& transaction) {
        if (!std::exchange(transaction.tried, true)) {
            try {
                transport_.send_all(std::exchange(transaction.rows, {}));
            } catch (const Error&) {
                transaction.failure = std::current_exception();
            }
        }
        if (transaction.failure) {
            std::rethrow_exception(transaction.failure);
        }
    }

    sql::Transport transport_;
    std::shared_ptr<Transaction> open_;
};

class Move {
public:
    Move(const MoveArguments& arguments, Target to, std::stop_token stop)
        : arguments_{&arguments}, rate_{arguments.rate.value_or(RateLimit{})}, format_{to.application_format},
          stop_{std::move(stop)} {
        if (to.amqp() != nullptr) {
            destination_ = std::make_unique<BrokerMoveDestination>(*to.amqp());
        } else {
            destination_ = std::make_unique<TableMoveDestination>(*to.sql());
        }
    }

    void from(const Options& options) {
        required_queue_names(options);
        std::optional<Progress> progress;
        messenger::DeadLetterQueue queue{
            options,
            {.force = may_force_look(options, arguments_->browse, !arguments_->filter.is_set(), stop_),
             .rate = {rate_.count, rate_.period},
             .progress = [&progress](std::size_t read) { progress->update(read); },
             .declined = [this](const messenger::DeadLetter& letter,
                                const Error& error) { decline(letter.id, error); }}};
        const std::size_t total = ready_messages(queue, arguments_->from, stop_);
        if (total == 0 && arguments_->from.is_side_queue()) {
            return;
        }
        destination_->prepare(stop_);
        messenger::DeadLetterSelection selection = letter_selection(arguments_->filter);
        selection.limit = arguments_->limit;
        progress.emplace("read", total);
        queue.transfer(
            selection, [this](const messenger::DeadLetter& letter) { return send(letter.envelope, {}); }, stop_);
    }

    void from(const sql::Options& options) {
        sql::Transport queue{options};
        if (!queue.table_exists(stop_)) {
            throw CommandError{no_table_at(options)};
        }
        sql::Selection selection = row_selection(arguments_->filter);
        if (arguments_->limit) {
            sql::RowId last = 0;
            for_each_row(
                queue, selection, static_cast<std::size_t>(*arguments_->limit),
                [&last](const sql::Row& row) { last = row.id; }, stop_);
            selection.last_id = last;
        }
        destination_->prepare(stop_);
        Progress progress{"moved", queue.count(selection, stop_).total()};
        detail::Pacer pacer{rate_.count, rate_.period};
        const auto paced = [&](const sql::Row& row) {
            pacer.wait(stop_);
            return send_row(row);
        };
        const sql::BulkOptions bulk{.progress = [&progress](std::size_t rows) { progress.update(rows); }};
        claimed_ = queue.send_back(selection, paced, bulk, stop_).claimed;
    }

    [[nodiscard]] std::size_t moved() const { return moved_; }

    [[nodiscard]] ExitStatus sum_up() const {
        note("moved " + counted(moved_, "message"));
        if (declined_ > 0) {
            note(fmt::format("left {} that could not be sent", declined_));
        }
        if (claimed_ > 0) {
            note(fmt::format("left {} that a worker holds", claimed_));
        }
        return declined_ + claimed_ == 0 ? ExitStatus::done : ExitStatus::failed;
    }

private:
    AwaitSend send(const Envelope& message, std::chrono::milliseconds delay) {
        require_format(format_, message);
        return [this, await = destination_->send(message, delay, stop_)] {
            await();
            ++moved_;
        };
    }

    bool send_row(const sql::Row& row) {
        using std::chrono::milliseconds;
        const auto left = std::chrono::ceil<milliseconds>(row.available_at - std::chrono::system_clock::now());
        try {
            // Whole seconds, since each distinct delay can be a queue.
            send(row.envelope, row.state == sql::RowState::delayed ? std::chrono::ceil<std::chrono::seconds>(left)
                                                                   : std::chrono::seconds{})();
            return true;
        } catch (const InvalidArgument& error) {
            decline(row.id, error);
        } catch (const Unroutable& error) {
            decline(row.id, error);
        }
        return false;
    }

    void decline(std::int64_t id, const Error& error) {
        ++declined_;
        remarks_.add(id, error);
    }

    const MoveArguments* arguments_;
    RateLimit rate_;
    std::optional<messenger::Format> format_;
    std::stop_token stop_;
    std::unique_ptr<MoveDestination> destination_;
    DeclineRemarks remarks_;
    std::size_t moved_ = 0;
    std::size_t declined_ = 0;
    std::size_t claimed_ = 0;
};

} // namespace

ExitStatus run(const MoveArguments& arguments, const std::stop_token& stop) {
    if (!arguments.to) {
        throw UsageError{"move takes two targets, FROM and TO; see 'consoomer move --help'"};
    }
    Move move{arguments, Resolver{arguments.from.config}.one(arguments.to), stop};
    const Target from =
        without_unused_queues(Resolver{arguments.from.config, no_size_guard()}.chosen(arguments.from), stop);
    try {
        std::visit([&move](const auto& options) { move.from(options); }, from.options);
    } catch (const Error& error) {
        if (move.moved() == 0) {
            throw;
        }
        throw CommandError{fmt::format("stopped after {}; the rest are still in FROM, so run it again: {}",
                                       move.moved(), with_next_step(error))};
    }
    return move.sum_up();
}

} // namespace consoomer::cli
