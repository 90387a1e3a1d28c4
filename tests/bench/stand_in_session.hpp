#pragma once

#include "job.hpp"
#include "message.hpp"
#include "stand_in_wire.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// The protocol of one connection to the stand-in broker, without its socket. Each consumer is given its queue's share
/// of `job.count` messages within its prefetch; publishes are counted and confirmed. It throws for anything that no
/// benchmark should do, such as a nack, or an ack of a tag that is not open.
class StandInSession {
public:
    /// `next_number` numbers the deliveries of all connections.
    StandInSession(const Job& job, std::atomic<std::size_t>& next_number);

    /// Acts on the whole frames at the start of `input`, and says how many bytes they took.
    std::size_t receive(std::string_view input);

    /// The next bytes for the client, valid until the next call; empty when there are none for now.
    std::string_view output();

    [[nodiscard]] const Tally& published() const { return published_; }
    [[nodiscard]] std::uint64_t acked() const { return acked_; }

private:
    struct Consumer {
        wire::Delivery delivery{};
        std::size_t left = 0;
        std::size_t credit = 0;
        bool acks = true;
    };

    struct Channel {
        std::deque<Consumer> consumers{};
        /// The consumer of each tag from `oldest_tag` on; null once it is settled.
        std::deque<Consumer*> open{};
        std::uint64_t oldest_tag = 1;
        std::uint16_t prefetch = 0;
        bool confirms = false;
        std::uint64_t published = 0;
        std::uint64_t confirmed = 0;
        std::uint64_t body_id = 0;
        std::size_t body_size = 0;
        std::size_t body_received = 0;
    };

    void on_frame(std::uint8_t type, amqp_channel_t number, std::string_view payload);
    void on_method(amqp_channel_t number, amqp_method_number_t method, std::string_view fields);
    void on_consume(amqp_channel_t number, std::string_view fields);
    void on_body(Channel& channel, std::string_view piece);
    void on_ack(Channel& channel, std::uint64_t tag, bool multiple);
    void deliver(Channel& channel, Consumer& consumer);
    static void drop_settled(Channel& channel);

    template <class Fields>
    void reply(amqp_channel_t number, amqp_method_number_t method, const Fields& fields) {
        pending_ += wire::method_frame(number, method, fields);
    }

    Job job_;
    std::atomic<std::size_t>* next_number_;
    std::map<amqp_channel_t, Channel> channels_;
    std::string pending_;
    std::string sending_;
    bool greeted_ = false;
    Tally published_;
    std::uint64_t acked_ = 0;
};

} // namespace bench
