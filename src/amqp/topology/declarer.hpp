#pragma once

#include "amqp/io/channel.hpp"
#include "amqp/io/transport_core.hpp"
#include "amqp/protocol/error_value.hpp"

#include <consoomer/detail/topology/topology_plan.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace consoomer::detail {

struct Declared {
    struct Counts {
        std::size_t messages = 0;
        std::size_t consumers = 0;
    };

    /// For each step that succeeded; zeros where it has none.
    std::vector<Counts> counts{};
    /// Of the first step that did not.
    std::optional<ErrorValue> failure{};
};

/// Makes declarations in order, on a channel of their own, so that a refusal closes no channel that carries messages.
/// For use on the loop. The callback may destroy it, and does not run once it is destroyed.
class Declarer final : ChannelListener {
public:
    using Done = std::function<void(Declared)>;

    /// With no steps it just connects.
    Declarer(TransportCore& core, Direction direction, Declarations steps, Done done);
    Declarer(const Declarer&) = delete;
    Declarer& operator=(const Declarer&) = delete;
    ~Declarer();

private:
    void on_channel_open() override;
    void on_channel_lost(const ErrorValue& failure) override;
    void send_next();
    void on_reply(Method reply);
    void finish();

    TransportCore* core_;
    Direction direction_;
    Declarations steps_;
    Done done_;
    Declared result_;
    bool started_ = false;
    std::shared_ptr<Channel> channel_;
};

} // namespace consoomer::detail
