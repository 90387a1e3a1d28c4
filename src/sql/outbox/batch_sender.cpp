#include "batch_sender.hpp"

#include <deque>
#include <set>

namespace consoomer::sql::detail {

namespace {

std::string class_of(const Error& error) {
    if (dynamic_cast<const Unroutable*>(&error) != nullptr) {
        return "consoomer::Unroutable";
    }
    return dynamic_cast<const BrokerError*>(&error) != nullptr ? "consoomer::BrokerError"
                                                               : "consoomer::InvalidArgument";
}

class BatchSender {
public:
    BatchSender(RelayTarget& target, const std::function<bool()>& may_send, const std::stop_token& abort)
        : target_{target}, may_send_{may_send}, abort_{abort} {}

    BatchOutcome send(std::span<const WaitingRow> rows) && {
        for (const WaitingRow& row : rows) {
            // A failure is looked into before more is sent, so that few rows can overtake the failed one.
            while (!in_flight_.empty() && in_flight_.front().confirmation.ready()) {
                await_first();
            }
            if (!in_doubt_.empty()) {
                settle_all();
            }
            if (outcome_.failure || !may_send_()) {
                break;
            }
            start(row);
        }
        settle_all();
        return std::move(outcome_);
    }

private:
    struct InFlight {
        const WaitingRow* row;
        Confirmation confirmation;
    };

    void start(const WaitingRow& row) {
        try {
            const RoutedEnvelope message = message_in(row.row);
            if (std::optional<Confirmation> pending = target_.send(message, abort_)) {
                in_flight_.push_back({&row, std::move(*pending)});
            } else {
                outcome_.confirmed.push_back(row.key);
            }
            if (target_.stores_body_of(message)) { // if the store failed, later rows would still go, and overtake it
                await_all();
            }
        } catch (const InvalidArgument& error) {
            refuse(row, error);
        } catch (const Error& error) {
            await_all(); // which keeps the rows in doubt in their order
            note_failure(row, error);
        }
    }

    void await_first() {
        const InFlight first = std::move(in_flight_.front());
        in_flight_.pop_front();
        try {
            first.confirmation.wait(abort_);
            outcome_.confirmed.push_back(first.row->key);
        } catch (const Error& error) {
            note_failure(*first.row, error);
        }
    }

    void await_all() {
        while (!in_flight_.empty()) {
            await_first();
        }
    }

    /// A broker that refuses one message fails those in flight beside it too.
    void note_failure(const WaitingRow& row, const Error& error) {
        if (!error.retryable() && !abort_.stop_requested()) {
            in_doubt_.push_back(&row);
        } else if (!outcome_.failure) {
            outcome_.failure = std::current_exception();
        }
    }

    void settle_all() {
        await_all();
        for (const WaitingRow* row : std::exchange(in_doubt_, {})) {
            if (!outcome_.failure && may_send_()) {
                send_alone(*row);
            }
        }
    }

    void send_alone(const WaitingRow& row) {
        const RoutedEnvelope message = message_in(row.row);
        const auto send_and_wait = [&] {
            if (const std::optional<Confirmation> pending = target_.send(message, abort_)) {
                pending->wait(abort_);
            }
        };
        try {
            try {
                send_and_wait();
            } catch (const Unroutable&) { // its queue may not be declared yet, or have been deleted
                if (!set_up_.insert(message.transport).second || !target_.set_up_for(message, abort_)) {
                    throw;
                }
                send_and_wait();
            }
            outcome_.confirmed.push_back(row.key);
        } catch (const Error& error) {
            if (refuses_message(error, message.envelope)) {
                refuse(row, error);
            } else {
                outcome_.failure = std::current_exception();
            }
        }
    }

    void refuse(const WaitingRow& row, const Error& error) {
        outcome_.refused.push_back({&row, class_of(error), error.what()});
    }

    RelayTarget& target_;
    const std::function<bool()>& may_send_;
    const std::stop_token& abort_;
    std::deque<InFlight> in_flight_;
    /// Failed for a reason that may be another row's.
    std::vector<const WaitingRow*> in_doubt_;
    std::set<std::string> set_up_;
    BatchOutcome outcome_;
};

} // namespace

BatchOutcome send_batch(RelayTarget& target, std::span<const WaitingRow> rows, const std::function<bool()>& may_send,
                        const std::stop_token& abort) {
    return BatchSender{target, may_send, abort}.send(rows);
}

} // namespace consoomer::sql::detail
