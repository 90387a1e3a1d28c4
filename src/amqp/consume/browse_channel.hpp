#pragma once

#include "amqp/io/channel.hpp"
#include "amqp/io/transport_core.hpp"
#include "browsed_delivery.hpp"

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

namespace consoomer::detail {

struct Fetched {
    std::shared_ptr<BrowsedDelivery> delivery{};
    std::shared_ptr<Content> content{};
    /// Holds the body in place of `content`.
    std::shared_ptr<BodyFile> body_file{};
    std::size_t size = 0;
};

/// What a browser keeps in memory of one page; further bodies wait in temporary files.
inline constexpr std::size_t browse_memory = std::size_t{32} << 20U;

/// A channel that fetches pages of a queue, each with a consumer of its own, and holds what is not acked until it
/// closes. Its calls block, from off the loop, and throw once it is lost.
class BrowseChannel final : ChannelListener, LoopFailureListener {
public:
    /// `number` becomes the `generation` of its deliveries.
    BrowseChannel(TransportCore& core, std::string queue, std::uint64_t number);
    BrowseChannel(const BrowseChannel&) = delete;
    BrowseChannel& operator=(const BrowseChannel&) = delete;
    ~BrowseChannel();

    /// Waits until it is open.
    [[nodiscard]] int broker_major_version(const std::stop_token& stop);

    /// Starts a consumer with that prefetch, in place of any earlier one.
    void consume(std::size_t count, const std::stop_token& stop);
    /// Waits until `count` messages are here, or for `time`, and says how many are.
    std::size_t await(std::size_t count, Duration time, const std::stop_token& stop);
    /// Returns when the broker has dealt with all earlier calls, and the consumer's last delivery is here.
    void cancel(const std::stop_token& stop);
    /// Appends what has arrived.
    void collect(std::deque<Fetched>& into);

    /// `tags` are sorted. The consumer must be cancelled, or it gets further messages.
    void ack(std::span<const std::uint64_t> tags);
    /// Waits until the broker has closed it.
    void close(const std::stop_token& stop);

    [[nodiscard]] std::size_t consumers_started() const { return consumers_; }
    /// Collected and not acked.
    [[nodiscard]] std::size_t held() const { return collected_ - acked_; }
    /// Since the latest consumer was started.
    [[nodiscard]] std::size_t ack_frames() const { return ack_frames_; }

private:
    void on_channel_open() override;
    void on_channel_lost(const ErrorValue& failure) override;
    void on_loop_failed(const ErrorValue& failure) override;
    void on_message(Inbound& message) override;
    void on_read_done() override;
    [[nodiscard]] bool keeps_unreadable() const override { return true; }

    void wait_until(const std::function<bool()>& done, Clock::time_point deadline, const std::stop_token& stop);
    void wake_if_due();
    void on_open_channel(const Task& task);
    void call(amqp_method_number_t id, void* fields, const std::stop_token& stop);
    void set_prefetch(std::size_t count, const std::stop_token& stop);

    TransportCore* core_;
    std::string queue_;
    std::uint64_t number_;
    std::string tag_;
    std::size_t consumers_ = 0;
    std::size_t collected_ = 0;
    std::size_t acked_ = 0;
    std::size_t ack_frames_ = 0;

    // These belong to the loop.
    std::shared_ptr<Channel> channel_;
    bool open_ = false;
    std::optional<ErrorValue> failure_;
    std::size_t open_calls_ = 0;
    std::deque<Fetched> arrived_;
    std::size_t bytes_in_memory_ = 0;
    std::function<bool()> awaited_;
    Task wake_;
};

} // namespace consoomer::detail
