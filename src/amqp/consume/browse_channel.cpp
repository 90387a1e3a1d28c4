#include "browse_channel.hpp"

#include "amqp/io/completion.hpp"

#include <consoomer/detail/protocol/route_headers.hpp>
#include <consoomer/detail/text.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace consoomer::detail {

namespace {

/// A delay that has ended is no failure. Only the route headers can tell a delay queue of any name, and they are
/// removed.
void forget_delay_queue(Headers& headers) {
    const Field* field = headers.find("x-death");
    const auto plain = headers.text(route_header::delay_queue);
    const auto queue = plain ? plain : headers.text(route_header::keyed_delay_queue);
    if (!queue || field == nullptr || field->get_if<Array>() == nullptr) {
        return;
    }
    Array deaths = *field->get_if<Array>();
    std::erase_if(deaths, [&queue](const Field& death) {
        return death.get_if<Table>() != nullptr && death.get_if<Table>()->text("queue") == queue;
    });
    headers.set("x-death", std::move(deaths));
}

} // namespace

BrowseChannel::BrowseChannel(TransportCore& core, std::string queue, std::uint64_t number)
    : core_{&core}, queue_{std::move(queue)}, number_{number} {
    core.loop().start();
    core.loop().run([this] {
        core_->loop().add_listener(*this);
        channel_ = core_->open_channel(Direction::consuming, *this);
    });
}

BrowseChannel::~BrowseChannel() {
    core_->loop().run([this] {
        core_->loop().remove_listener(*this);
        if (const auto channel = std::exchange(channel_, nullptr)) {
            channel->close();
        }
    });
}

int BrowseChannel::broker_major_version(const std::stop_token& stop) {
    wait_until([this] { return open_; }, never, stop);
    int version = 0;
    on_open_channel([&] { version = channel_->broker_major_version(); });
    return version;
}

void BrowseChannel::consume(std::size_t count, const std::stop_token& stop) {
    cancel(stop);
    set_prefetch(count, stop);
    // RabbitMQ 3 gives the consumers' messages back in the order of their tags.
    tag_ = fmt::format("consoomer.browse.{:010}", ++consumers_);
    ack_frames_ = 0;
    amqp_basic_consume_t fields{0, as_bytes(queue_), as_bytes(tag_), 0, 0, 0, 0, {}};
    call(AMQP_BASIC_CONSUME_METHOD, &fields, stop);
}

std::size_t BrowseChannel::await(std::size_t count, Duration time, const std::stop_token& stop) {
    wait_until([&] { return arrived_.size() >= count; }, deadline_after(time), stop);
    std::size_t here = 0;
    on_open_channel([&] { here = arrived_.size(); });
    return here;
}

void BrowseChannel::cancel(const std::stop_token& stop) {
    if (tag_.empty()) {
        return;
    }
    amqp_basic_cancel_t fields{as_bytes(tag_), 0};
    call(AMQP_BASIC_CANCEL_METHOD, &fields, stop);
    tag_.clear();
    set_prefetch(1, stop); // a quorum queue's deliveries can follow the cancel-ok
}

void BrowseChannel::collect(std::deque<Fetched>& into) {
    on_open_channel([&] {
        collected_ += arrived_.size();
        std::ranges::move(arrived_, std::back_inserter(into));
        arrived_.clear();
        bytes_in_memory_ = 0;
    });
}

void BrowseChannel::ack(std::span<const std::uint64_t> tags) {
    on_open_channel([&] {
        const bool leaves_no_gap = !tags.empty() && tags.back() == acked_ + tags.size();
        for (const std::uint64_t tag : leaves_no_gap ? tags.last(1) : tags) {
            amqp_basic_ack_t fields{tag, leaves_no_gap ? 1 : 0};
            channel_->cast(AMQP_BASIC_ACK_METHOD, &fields);
            ++ack_frames_;
        }
        acked_ += tags.size();
    });
}

void BrowseChannel::close(const std::stop_token& stop) {
    const Waiter closed{core_->loop()};
    on_open_channel([&] { std::exchange(channel_, nullptr)->close(closed.completer()); });
    closed.wait(deadline_or_never(core_->options().connection.rpc_timeout), stop);
}

void BrowseChannel::on_channel_open() {
    open_ = true;
    wake_if_due();
}

void BrowseChannel::on_channel_lost(const ErrorValue& failure) {
    failure_ = failure.during("reading queue " + in_quotes(queue_));
    wake_if_due();
}

void BrowseChannel::on_loop_failed(const ErrorValue& failure) {
    channel_.reset();
    on_channel_lost(failure);
}

void BrowseChannel::on_message(Inbound& message) {
    constexpr std::size_t not_worth_a_file = std::size_t{64} << 10U;
    auto delivery = std::make_shared<BrowsedDelivery>();
    Headers& headers = message.content->headers;
    const std::int64_t count = message.redelivered ? headers.integer("x-delivery-count").value_or(1) : 0;
    delivery->stamp = {.queue = queue_,
                       .exchange = message.exchange,
                       .routing_key = message.routing_key,
                       .redelivered = message.redelivered,
                       .delivery_count = static_cast<std::uint64_t>(std::max<std::int64_t>(count, 0)),
                       .delivery_tag = message.delivery_tag,
                       .generation = number_};
    delivery->last_routing_key = message.routing_key;
    delivery->has_first_route = headers.contains(route_header::first_key);
    forget_delay_queue(headers);
    route_header::absorb(headers, delivery->stamp);

    std::string& body = message.content->body;
    if (bytes_in_memory_ > browse_memory && body.size() > not_worth_a_file) {
        message.body_file = std::make_shared<BodyFile>();
        message.body_file->append(body);
        std::string{}.swap(body);
    }
    bytes_in_memory_ += body.size();
    arrived_.push_back({std::move(delivery), std::move(message.content), std::move(message.body_file),
                        static_cast<std::size_t>(message.size)});
}

void BrowseChannel::on_read_done() {
    wake_if_due();
}

void BrowseChannel::wait_until(const std::function<bool()>& done, Clock::time_point deadline,
                               const std::stop_token& stop) {
    const Waiter waiter{core_->loop()};
    core_->loop().run([&] {
        awaited_ = done;
        wake_ = waiter.completer();
        wake_if_due();
    });
    waiter.wait(deadline, EitherStop{stop, core_->closing()}.token());
    core_->loop().run([this] { wake_ = {}; });
    on_open_channel([] {});
    if (stop.stop_requested()) {
        ErrorValue::cancelled().raise();
    }
}

void BrowseChannel::wake_if_due() {
    if (wake_ && (failure_ || awaited_())) {
        std::exchange(wake_, {})();
    }
}

void BrowseChannel::on_open_channel(const Task& task) {
    std::optional<ErrorValue> failure = ErrorValue::closed();
    core_->loop().run([&] {
        if (failure_) {
            failure = failure_;
        } else if (channel_ && !core_->closing().stop_requested()) {
            task();
            failure.reset();
        }
    });
    if (failure) {
        failure->raise();
    }
}

/// Connecting and each call have their own deadlines. A call that a stop has left open is awaited first, since a cancel
/// that overtakes consume-ok crashes RabbitMQ 3's channel.
void BrowseChannel::call(amqp_method_number_t id, void* fields, const std::stop_token& stop) {
    const auto idle = [this] { return open_ && open_calls_ == 0; };
    wait_until(idle, never, stop);
    on_open_channel([&] {
        ++open_calls_;
        channel_->call(id, fields, [this](Method) {
            --open_calls_;
            wake_if_due();
        });
    });
    wait_until(idle, never, stop);
}

void BrowseChannel::set_prefetch(std::size_t count, const std::stop_token& stop) {
    amqp_basic_qos_t fields{0, static_cast<std::uint16_t>(count), 0};
    call(AMQP_BASIC_QOS_METHOD, &fields, stop);
}

} // namespace consoomer::detail
