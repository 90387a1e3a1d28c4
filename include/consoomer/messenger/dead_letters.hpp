#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>
#include <consoomer/messenger/failure_groups.hpp>
#include <consoomer/messenger/handler_options.hpp>
#include <consoomer/messenger/stamps.hpp>
#include <consoomer/queue_browser.hpp>
#include <consoomer/transport.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail {
class ConfirmGrace;
}

namespace consoomer::messenger {

/// Says why the broker first dead-lettered a message, which means that it took the message out of its queue and passed
/// it to that queue's dead-letter exchange.
struct Death {
    /// `rejected`, `expired`, `maxlen` or `delivery_limit`.
    std::string reason{};
    std::string queue{};
    /// How often that queue dead-lettered the message for that reason.
    std::size_t count = 0;
    /// The exchange through which the message had reached that queue.
    std::string exchange{};
    std::string routing_key{};
    std::optional<std::chrono::sys_seconds> time{};
};

/// Reads the header `x-death`. It ignores the expiry that ends a delay, and prefers any other reason to an expiry.
[[nodiscard]] CONSOOMER_API std::optional<Death> death_of(const Headers& headers);

/// A copy of a message in a RabbitMQ queue, from the moment that it was read.
struct DeadLetter {
    /// Computed from the message's content, so it stays the same while other messages come and go. Exact duplicates
    /// have the same id.
    std::int64_t id = 0;
    /// Its `ReceivedStamp` names the queue that it is in now. You need not ack it.
    Envelope envelope{};
    /// `history.original_queue` is where `DeadLetterQueue::retry` sends it. That is empty if it is not known.
    History history{};
    /// When the message last failed, or else its `timestamp` property.
    std::optional<std::chrono::sys_seconds> time{};
};

/// Selects the messages that meet every condition that is set. If none is set, it selects all.
struct DeadLetterSelection {
    /// Selects one message for each id, as in `.ids = {{17, 18}}`. An empty vector selects nothing, but `.ids = {}`
    /// leaves this condition unset.
    std::optional<std::vector<std::int64_t>> ids{};
    /// The full name of the message's type.
    std::optional<std::string> type{};
    /// Text to find in the last error's message or class. Case does not matter.
    std::optional<std::string> error{};
    std::optional<std::string> message_id{};
    /// This and `since` are compared with `DeadLetter::time`. A message without a time meets neither.
    std::optional<std::chrono::sys_seconds> before{};
    std::optional<std::chrono::sys_seconds> since{};
    /// Stops after this many messages.
    std::optional<std::size_t> limit{};
    /// Says that you mean all messages if nothing above is set. Only `DeadLetterQueue::remove` asks for it.
    bool all = false;
};

/// How a `DeadLetterQueue` reads and sends.
struct DeadLetterOptions {
    /// See `BrowseOptions::force`.
    bool force = false;
    /// Limits how fast `retry` and `transfer` send, and spreads the sends evenly.
    Rate rate{};
    /// Called between batches with the number of messages that the call has read so far, selected or not.
    std::function<void(std::size_t read)> progress{};
    /// Called for a message that stays in the queue because sending it threw `InvalidArgument` or `Unroutable`.
    std::function<void(const DeadLetter&, const Error&)> declined{};
};

/// What one call of a `DeadLetterQueue` did.
struct DeadLetterResult {
    std::size_t selected = 0;
    /// The messages that left the queue, because they were sent elsewhere or deleted.
    std::size_t removed = 0;
    /// The messages that stayed because they could not be sent.
    std::size_t declined = 0;
    /// The ids of the selection that matched no message.
    std::vector<std::int64_t> missing_ids{};
};

/// Lists, retries and removes the failed messages in the RabbitMQ queues that a DSN names. They may have been put there
/// by a worker, by Symfony, or by the broker's dead-lettering. It is for one thread at a time.
///
/// Each call reads the queues in turn with a `QueueBrowser`, and blocks and throws as that class does. It covers the
/// messages that were ready when it got to their queue. It restores the queue's order even after `stop` or an
/// exception.
class CONSOOMER_API DeadLetterQueue {
public:
    /// Blocks until a send is confirmed, or throws why it failed.
    using AwaitSend = std::function<void()>;
    /// Starts sending a message somewhere else. It returns an empty function if the send is already confirmed.
    using Send = std::function<AwaitSend(const DeadLetter&)>;

    /// The DSN must name the queue that holds the failed messages, such as `billing.failed`, and not the worker's own.
    /// It does not connect yet, and never creates anything at the broker: if the queue is missing, the calls below
    /// throw `BrokerError` with the code 404. Throws `InvalidArgument` if the DSN is wrong or names no queue.
    explicit DeadLetterQueue(std::string_view dsn, DeadLetterOptions options = {});
    explicit DeadLetterQueue(Options broker, DeadLetterOptions options = {});

    /// The number of ready messages. It does not read any.
    [[nodiscard]] std::size_t size(const std::stop_token& stop = {});

    /// Calls `visit` with each selected message, in the queue's order. All messages stay in the queue.
    DeadLetterResult for_each(const DeadLetterSelection& selection, const std::function<void(const DeadLetter&)>& visit,
                              const std::stop_token& stop = {});
    /// Counts the selected messages by their type and last error. All messages stay in the queue.
    [[nodiscard]] FailureGroups group(const DeadLetterSelection& selection = {}, const std::stop_token& stop = {});

    /// Sends each selected message back to the queue that it came from, on the same broker, with its retry count reset
    /// as by `with_fresh_count`. The original is removed once that send is confirmed. If the call is cut off, up to 500
    /// messages may be in both queues.
    DeadLetterResult retry(const DeadLetterSelection& selection, const std::stop_token& stop = {});
    /// Like `retry`, but your own function sends the messages.
    DeadLetterResult transfer(const DeadLetterSelection& selection, const Send& send, const std::stop_token& stop = {});
    /// Sends one message as `retry` does, but to any queue of the same broker. Use it in the function for `transfer`.
    [[nodiscard]] AwaitSend send_back_to(const DeadLetter& letter, const std::string& queue,
                                         const std::stop_token& stop = {});

    /// Deletes the selected messages for good. To delete all of them, pass `{.all = true}`. An empty selection
    /// throws `InvalidArgument`, so that a condition that was left unset by mistake deletes nothing.
    DeadLetterResult remove(const DeadLetterSelection& selection, const std::stop_token& stop = {});

private:
    Transport transport_;
    DeadLetterOptions options_;
    std::shared_ptr<detail::ConfirmGrace> grace_;
};

} // namespace consoomer::messenger
