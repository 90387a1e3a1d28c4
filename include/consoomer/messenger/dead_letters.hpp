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

/// Why the broker first dead-lettered a message.
struct Death {
    /// `rejected`, `expired`, `maxlen` or `delivery_limit`.
    std::string reason{};
    std::string queue{};
    /// How often that queue did so for that reason.
    std::size_t count = 0;
    /// As the message had reached that queue.
    std::string exchange{};
    std::string routing_key{};
    std::optional<std::chrono::sys_seconds> time{};
};

/// What the header `x-death` says. The end of a delay is no death, and any other reason goes before an expiry.
[[nodiscard]] CONSOOMER_API std::optional<Death> death_of(const Headers& headers);

/// A message in a RabbitMQ queue, as it was when it was read.
struct DeadLetter {
    /// Made from its content, so it stays the same while other messages come and go. Exact duplicates share it.
    std::int64_t id = 0;
    /// Its `ReceivedStamp` names the queue that it is in. It needs no settling.
    Envelope envelope{};
    /// `original_queue` is where `retry` sends it; empty if that is unknown.
    History history{};
    /// When it last failed, or else its `timestamp`.
    std::optional<std::chrono::sys_seconds> time{};
};

/// The messages that meet every condition given. With none, that is all of them.
struct DeadLetterSelection {
    /// One message for each. An empty list selects nothing.
    std::optional<std::vector<std::int64_t>> ids{};
    /// The whole type.
    std::optional<std::string> type{};
    /// Any part of the last error's text or class, in either case.
    std::optional<std::string> error{};
    std::optional<std::string> message_id{};
    /// By `DeadLetter::time`. A message that has none meets neither.
    std::optional<std::chrono::sys_seconds> before{};
    std::optional<std::chrono::sys_seconds> since{};
    /// Only the first so many.
    std::optional<std::size_t> limit{};
};

struct DeadLetterOptions {
    /// See `BrowseOptions::force`.
    bool force = false;
    /// Spreads the sends of `retry` and `transfer` evenly.
    Rate rate{};
    /// Called between batches with the number of messages that this call has read, selected or not.
    std::function<void(std::size_t read)> progress{};
    /// Called for a message that stays because its send threw `InvalidArgument` or `Unroutable`.
    std::function<void(const DeadLetter&, const Error&)> declined{};
};

struct DeadLetterResult {
    std::size_t selected = 0;
    std::size_t removed = 0;
    /// Left because they could not be sent.
    std::size_t declined = 0;
    /// The ids of the selection that matched no message.
    std::vector<std::int64_t> missing_ids{};
};

/// Lists, retries and removes the messages in the RabbitMQ queues that a DSN names: those that a worker or Symfony
/// parked, and those that the broker dead-lettered for any client. For one thread at a time.
///
/// Each call reads the queues in turn with a `QueueBrowser`, and blocks and throws as that does. It covers the messages
/// that were ready when it reached their queue. After `stop` or an exception it still restores the queue's order.
class CONSOOMER_API DeadLetterQueue {
public:
    /// Blocks until a send is confirmed, or throws why it failed.
    using AwaitSend = std::function<void()>;
    /// Begins to send a message elsewhere. It returns nothing if that is confirmed already.
    using Send = std::function<AwaitSend(const DeadLetter&)>;

    /// No I/O, and it never declares anything. Throws `InvalidArgument`, as for a DSN without a queue.
    explicit DeadLetterQueue(std::string_view dsn, DeadLetterOptions options = {});
    explicit DeadLetterQueue(Options broker, DeadLetterOptions options = {});

    /// The ready messages, without reading any.
    [[nodiscard]] std::size_t size(const std::stop_token& stop = {});

    /// Calls `visit` with each selected message in the queue's order, and leaves them all.
    DeadLetterResult for_each(const DeadLetterSelection& selection, const std::function<void(const DeadLetter&)>& visit,
                              const std::stop_token& stop = {});
    [[nodiscard]] FailureGroups group(const DeadLetterSelection& selection = {}, const std::stop_token& stop = {});

    /// Sends `with_fresh_count` of each to the one queue that it came from, on the same broker, and removes it once
    /// that is confirmed. If the call is cut off, up to 500 messages may be in both places.
    DeadLetterResult retry(const DeadLetterSelection& selection, const std::stop_token& stop = {});
    /// Like `retry`, with a send of the caller's own.
    DeadLetterResult transfer(const DeadLetterSelection& selection, const Send& send, const std::stop_token& stop = {});
    /// The send of `retry`, to any queue of the same broker.
    [[nodiscard]] AwaitSend send_back(const DeadLetter& letter, const std::string& queue,
                                      const std::stop_token& stop = {});

    /// Deletes the selected messages for good.
    DeadLetterResult remove(const DeadLetterSelection& selection, const std::stop_token& stop = {});

private:
    Transport transport_;
    DeadLetterOptions options_;
    std::shared_ptr<detail::ConfirmGrace> grace_;
};

} // namespace consoomer::messenger
