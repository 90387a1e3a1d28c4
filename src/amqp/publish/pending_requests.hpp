#pragma once

#include "amqp/io/completion.hpp"
#include "amqp/protocol/frame_reader.hpp"
#include "publish.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

namespace consoomer::detail {

/// The name that makes the broker route replies straight to the requesting channel.
inline constexpr std::string_view direct_reply_queue = "amq.rabbitmq.reply-to";

/// One request, from its sending to its reply.
struct PendingRequest {
    explicit PendingRequest(EventLoop& loop) noexcept : ended{loop} {}

    std::string correlation_id;
    Duration timeout{0};
    Clock::time_point deadline;
    std::shared_ptr<Publish> request;

    // Under the lock of the pending requests.
    Completions ended;
    std::optional<Envelope> reply;
    std::optional<ErrorValue> failure;
};

/// The requests that await a reply; as many as the program has open. Thread-safe.
class PendingRequests {
public:
    void add(const std::shared_ptr<PendingRequest>& call);
    void remove(const PendingRequest& call);
    /// Removes it with its completions. False if it has ended, so that they are on their way.
    bool forget(PendingRequest& call);
    [[nodiscard]] bool is_open(const PendingRequest& call);

    /// Whether the call has a reply or a failure, waiting for one until `until` or `stop`.
    bool await(PendingRequest& call, Clock::time_point until, const std::stop_token& stop);

    [[nodiscard]] bool contains(const std::string& correlation_id);
    /// Whether a reply is expected on the present channel.
    [[nodiscard]] bool any_written();

    // For the loop.
    /// A reply that nobody waits for, or that comes after its deadline, is dropped.
    void answer(Inbound& reply);
    /// It has no effect on a call that has ended.
    void fail(const std::string& correlation_id, const ErrorValue& failure);
    /// For a lost channel, where the replies to what was written would have come.
    void fail_written(const ErrorValue& failure);
    void fail_all(const ErrorValue& failure);

private:
    void fail_those(const ErrorValue& failure, bool only_written);

    std::mutex mutex_;
    std::map<std::string, std::shared_ptr<PendingRequest>> requests_;
};

} // namespace consoomer::detail
