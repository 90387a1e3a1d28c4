#include "stand_in_session.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace bench {
namespace {

constexpr std::size_t protocol_header_size = 8;
constexpr std::size_t output_limit = std::size_t{256} << 10U;

/// Takes a length-prefixed string off the front of `fields`.
std::string take_text(std::string_view& fields) {
    std::string text{fields.substr(1, wire::read<std::uint8_t>(fields, 0))};
    fields.remove_prefix(1 + text.size());
    return text;
}

} // namespace

StandInSession::StandInSession(const Job& job, std::atomic<std::size_t>& next_number)
    : job_{job}, next_number_{&next_number} {}

std::size_t StandInSession::receive(std::string_view input) {
    std::string_view rest = input;
    if (!greeted_ && rest.size() >= protocol_header_size) {
        greeted_ = true;
        rest.remove_prefix(protocol_header_size);
        reply(0, AMQP_CONNECTION_START_METHOD,
              amqp_connection_start_t{0, 9, {}, amqp_cstring_bytes("PLAIN"), amqp_cstring_bytes("en_US")});
    }
    while (rest.size() >= wire::frame_overhead) {
        const std::size_t size = wire::read<std::uint32_t>(rest, 3);
        if (size + wire::frame_overhead > frame_max) {
            throw std::runtime_error{"a frame is larger than agreed"};
        }
        if (rest.size() < size + wire::frame_overhead) {
            break;
        }
        on_frame(wire::read<std::uint8_t>(rest, 0), wire::read<amqp_channel_t>(rest, 1),
                 rest.substr(wire::frame_header_size, size));
        rest.remove_prefix(size + wire::frame_overhead);
    }
    return input.size() - rest.size();
}

std::string_view StandInSession::output() {
    for (auto& [number, channel] : channels_) {
        if (channel.confirms && channel.confirmed < channel.published) {
            channel.confirmed = channel.published;
            reply(number, AMQP_BASIC_ACK_METHOD, amqp_basic_ack_t{channel.confirmed, 1});
        }
        for (Consumer& consumer : channel.consumers) {
            deliver(channel, consumer);
        }
    }
    sending_.swap(pending_);
    pending_.clear();
    return sending_;
}

void StandInSession::on_frame(std::uint8_t type, amqp_channel_t number, std::string_view payload) {
    switch (type) {
    case AMQP_FRAME_METHOD:
        on_method(number, wire::read<amqp_method_number_t>(payload, 0), payload.substr(sizeof(amqp_method_number_t)));
        break;
    case AMQP_FRAME_HEADER:
        channels_.at(number).body_size = wire::read<std::uint64_t>(payload, 4);
        break;
    case AMQP_FRAME_BODY:
        on_body(channels_.at(number), payload);
        break;
    default:
        pending_ += wire::frame(AMQP_FRAME_HEARTBEAT, 0, {});
    }
}

void StandInSession::on_method(amqp_channel_t number, amqp_method_number_t method, std::string_view fields) {
    switch (method) {
    case AMQP_BASIC_PUBLISH_METHOD:
    case AMQP_CONNECTION_TUNE_OK_METHOD:
        break;
    case AMQP_BASIC_ACK_METHOD:
        on_ack(channels_.at(number), wire::read<std::uint64_t>(fields, 0), wire::read<bool>(fields, 8));
        break;
    case AMQP_CONNECTION_START_OK_METHOD:
        reply(0, AMQP_CONNECTION_TUNE_METHOD, amqp_connection_tune_t{AMQP_DEFAULT_MAX_CHANNELS, frame_max, 0});
        break;
    case AMQP_CONNECTION_OPEN_METHOD:
        reply(0, AMQP_CONNECTION_OPEN_OK_METHOD, amqp_connection_open_ok_t{});
        break;
    case AMQP_CONNECTION_CLOSE_METHOD:
        channels_.clear();
        reply(0, AMQP_CONNECTION_CLOSE_OK_METHOD, amqp_connection_close_ok_t{});
        break;
    case AMQP_CHANNEL_OPEN_METHOD:
        channels_.try_emplace(number);
        reply(number, AMQP_CHANNEL_OPEN_OK_METHOD, amqp_channel_open_ok_t{});
        break;
    case AMQP_CHANNEL_CLOSE_METHOD:
        channels_.erase(number);
        reply(number, AMQP_CHANNEL_CLOSE_OK_METHOD, amqp_channel_close_ok_t{});
        break;
    case AMQP_CONFIRM_SELECT_METHOD:
        channels_.at(number).confirms = true;
        reply(number, AMQP_CONFIRM_SELECT_OK_METHOD, amqp_confirm_select_ok_t{});
        break;
    case AMQP_BASIC_QOS_METHOD:
        channels_.at(number).prefetch = wire::read<std::uint16_t>(fields, 4);
        reply(number, AMQP_BASIC_QOS_OK_METHOD, amqp_basic_qos_ok_t{});
        break;
    case AMQP_BASIC_CONSUME_METHOD:
        on_consume(number, fields);
        break;
    case AMQP_BASIC_CANCEL_METHOD:
        // A client cancels only after its last message, so there is nothing to stop.
        if (const std::string tag = take_text(fields); !wire::read<bool>(fields, 0)) {
            reply(number, AMQP_BASIC_CANCEL_OK_METHOD, amqp_basic_cancel_ok_t{bytes(tag)});
        }
        break;
    default:
        throw std::runtime_error{std::string{"the stand-in broker does not serve "} + amqp_method_name(method)};
    }
}

void StandInSession::on_consume(amqp_channel_t number, std::string_view fields) {
    constexpr unsigned no_ack = 2;
    Channel& channel = channels_.at(number);
    fields.remove_prefix(sizeof(amqp_basic_consume_t::ticket));
    const std::string queue = take_text(fields);
    const std::string given_tag = take_text(fields);
    const std::string& tag = given_tag.empty() ? queue : given_tag;
    const bool acks = (wire::read<std::uint8_t>(fields, 0) & no_ack) == 0;
    const std::size_t share = job_.count / job_.queues;
    channel.consumers.push_back({.delivery = wire::make_delivery(number, tag, job_),
                                 .left = share,
                                 .credit = acks && channel.prefetch > 0 ? channel.prefetch : share,
                                 .acks = acks});
    reply(number, AMQP_BASIC_CONSUME_OK_METHOD, amqp_basic_consume_ok_t{bytes(tag)});
}

void StandInSession::on_body(Channel& channel, std::string_view piece) {
    if (channel.body_received == 0) {
        channel.body_id = read_id(piece);
    }
    channel.body_received += piece.size();
    if (channel.body_received >= channel.body_size) {
        published_.add(channel.body_id, std::exchange(channel.body_received, 0));
        ++channel.published;
    }
}

void StandInSession::on_ack(Channel& channel, std::uint64_t tag, bool multiple) {
    const std::uint64_t last = tag - channel.oldest_tag;
    if (last >= channel.open.size() || channel.open[last] == nullptr) {
        throw std::runtime_error{"an ack names the unknown delivery tag " + std::to_string(tag)};
    }
    for (std::uint64_t index = multiple ? 0 : last; index <= last; ++index) {
        if (Consumer* consumer = std::exchange(channel.open[index], nullptr)) {
            ++consumer->credit;
            ++acked_;
        }
    }
    drop_settled(channel);
}

void StandInSession::deliver(Channel& channel, Consumer& consumer) {
    if (pending_.size() >= output_limit) {
        return;
    }
    const wire::Delivery& delivery = consumer.delivery;
    const std::size_t count = std::min({consumer.left, consumer.credit, output_limit / delivery.frames.size() + 1});
    const std::size_t first = next_number_->fetch_add(count);
    for (std::size_t number = first; number < first + count; ++number) {
        const std::size_t start = pending_.size();
        pending_ += delivery.frames;
        wire::write<std::uint64_t>(&pending_[start + delivery.tag_offset], channel.oldest_tag + channel.open.size());
        write_number(&pending_[start + delivery.body_offset], number);
        channel.open.push_back(consumer.acks ? &consumer : nullptr);
    }
    consumer.left -= count;
    consumer.credit -= count;
    acked_ += consumer.acks ? 0 : count;
    drop_settled(channel);
}

void StandInSession::drop_settled(Channel& channel) {
    for (; !channel.open.empty() && channel.open.front() == nullptr; ++channel.oldest_tag) {
        channel.open.pop_front();
    }
}

} // namespace bench
