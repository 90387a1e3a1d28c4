// The baselines on plain rabbitmq-c, and the steps that prepare and check every run at a real broker.
#include "job.hpp"
#include "latency_log.hpp"
#include "message.hpp"
#include "meter.hpp"
#include "plain_connection.hpp"
#include "threads.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace bench {
namespace {

constexpr amqp_channel_t channel = PlainConnection::channel;
constexpr const char* consumer_tag = "bench";

/// Publishes as consoomer does, with a `message_id` and as mandatory, unless the job is bare.
void send_message(const PlainConnection& connection, const Job& job, const std::string& key, std::size_t number,
                  std::uint8_t delivery_mode) {
    amqp_basic_properties_t properties = message_properties(delivery_mode);
    auto id = make_message_id(number);
    if (!job.bare) {
        properties._flags |= AMQP_BASIC_MESSAGE_ID_FLAG;
        properties.message_id = {id.size() - 1, id.data()};
    }
    checked(amqp_basic_publish(connection.get(), channel, bytes(job.exchange), bytes(key), job.bare ? 0 : 1, 0,
                               &properties, bytes(make_body(job.size, number))));
}

/// Keeps up to `job.window` persistent messages unconfirmed. A window of one is publish and wait.
class Publisher {
public:
    explicit Publisher(const Job& job) : job_{job}, connection_{job}, confirmed_(job.count + 1) {
        connection_.answer(amqp_confirm_select(connection_.get(), channel));
        for (std::size_t index = 0; index < job.queues; ++index) {
            keys_.push_back(job.queue(index));
        }
    }

    void send(std::size_t number) {
        await_confirms(job_.window - 1);
        send_message(connection_, job_, keys_[number % keys_.size()], number, AMQP_DELIVERY_PERSISTENT);
        ++unconfirmed_;
    }

    void await_confirms(std::size_t left = 0) {
        while (unconfirmed_ > left) {
            read_confirm();
        }
    }

    void close() const { connection_.close(); }

private:
    // Confirms come out of order, and one may cover many messages.
    void read_confirm() {
        amqp_maybe_release_buffers(connection_.get());
        amqp_frame_t frame{};
        checked(amqp_simple_wait_frame(connection_.get(), &frame));
        if (frame.payload.method.id != AMQP_BASIC_ACK_METHOD) {
            throw PlainConnection::unexpected(frame.payload.method);
        }
        const auto& ack = *static_cast<const amqp_basic_ack_t*>(frame.payload.method.decoded);
        for (std::uint64_t tag = ack.multiple != 0 ? oldest_ : ack.delivery_tag; tag <= ack.delivery_tag; ++tag) {
            unconfirmed_ -= confirmed_.at(tag) ? 0U : 1U;
            confirmed_[tag] = true;
        }
        while (oldest_ < confirmed_.size() && confirmed_[oldest_]) {
            ++oldest_;
        }
    }

    Job job_;
    PlainConnection connection_;
    std::vector<std::string> keys_;
    std::vector<bool> confirmed_;
    std::uint64_t oldest_ = 1;
    std::size_t unconfirmed_ = 0;
};

/// rabbitmq-c allows one thread on a connection, so each thread has its own.
Figures publish(const Job& job) {
    std::vector<Publisher> publishers;
    publishers.reserve(job.threads);
    for (std::size_t index = 0; index < job.threads; ++index) {
        publishers.emplace_back(job);
    }
    const Meter meter;
    in_parallel(job.threads, [&](std::size_t index) {
        for (std::size_t number = index; number < job.count; number += job.threads) {
            publishers[index].send(number);
        }
        publishers[index].await_confirms();
    });
    Figures figures = meter.stop();
    for (const Publisher& publisher : publishers) {
        publisher.close();
    }
    return figures;
}

void subscribe(const PlainConnection& connection, const Job& job, bool acks) {
    if (acks) {
        connection.answer(amqp_basic_qos(connection.get(), channel, 0, static_cast<std::uint16_t>(job.prefetch), 0));
    }
    connection.answer(amqp_basic_consume(connection.get(), channel, bytes(job.queue(0)),
                                         amqp_cstring_bytes(consumer_tag), 0, acks ? 0 : 1, 0, amqp_empty_table));
}

std::uint64_t receive(const PlainConnection& connection, Tally& tally, LatencyLog* log = nullptr) {
    amqp_maybe_release_buffers(connection.get());
    amqp_envelope_t envelope;
    PlainConnection::expect(amqp_consume_message(connection.get(), &envelope, nullptr, 0));
    if (log != nullptr) {
        log->handling(view(envelope.message.body));
    }
    tally.add(view(envelope.message.body));
    const std::uint64_t tag = envelope.delivery_tag;
    amqp_destroy_envelope(&envelope);
    return tag;
}

/// One ack covers `job.batch` messages. A bare job has no acks, and so no prefetch.
Figures consume(const Job& job) {
    const PlainConnection connection{job};
    Tally tally;
    const Meter meter;
    subscribe(connection, job, !job.bare);
    while (tally.messages < job.count) {
        const std::uint64_t tag = receive(connection, tally);
        if (!job.bare && (tally.messages % job.batch == 0 || tally.messages == job.count)) {
            checked(amqp_basic_ack(connection.get(), channel, tag, job.batch > 1 ? 1 : 0));
        }
    }
    if (job.quorum) { // a close alone drops the acks that the channel still holds back
        connection.answer(amqp_basic_cancel(connection.get(), channel, amqp_cstring_bytes(consumer_tag)));
    }
    connection.close();
    return tally.report(meter.stop());
}

Figures poll(const Job& job) {
    const PlainConnection connection{job};
    const std::string queue = job.queue(0);
    Tally tally;
    const Meter meter;
    while (tally.messages < job.count) {
        amqp_maybe_release_buffers(connection.get());
        const amqp_rpc_reply_t reply = amqp_basic_get(connection.get(), channel, bytes(queue), 0);
        PlainConnection::expect(reply);
        if (reply.reply.id != AMQP_BASIC_GET_OK_METHOD) {
            throw PlainConnection::unexpected(reply.reply);
        }
        const std::uint64_t tag = static_cast<const amqp_basic_get_ok_t*>(reply.reply.decoded)->delivery_tag;
        amqp_message_t message;
        PlainConnection::expect(amqp_read_message(connection.get(), channel, &message, 0));
        tally.add(view(message.body));
        amqp_destroy_message(&message);
        checked(amqp_basic_ack(connection.get(), channel, tag, 0));
    }
    connection.close();
    return tally.report(meter.stop());
}

Figures latency(const Job& job) {
    Publisher publisher{job};
    const PlainConnection consumer{job};
    subscribe(consumer, job, true);
    LatencyLog log{job};
    Tally tally;
    const Meter meter;
    in_parallel(2, [&](std::size_t side) {
        if (side == 0) {
            while (tally.messages < job.count) {
                checked(amqp_basic_ack(consumer.get(), channel, receive(consumer, tally, &log), 0));
            }
            consumer.close();
            return;
        }
        for (std::size_t number = 0; number < job.count; ++number) {
            log.sending(number);
            publisher.send(number);
        }
        publisher.await_confirms();
    });
    Figures figures = log.report(tally.report(meter.stop()));
    publisher.close();
    return figures;
}

Figures round_trip(const Job& job) {
    const PlainConnection connection{job};
    subscribe(connection, job, true);
    const std::string key = job.queue(0);
    std::vector<Clock::duration> samples(job.count);
    Tally tally;
    const Meter meter;
    for (std::size_t number = 0; number < job.count; ++number) {
        const Clock::time_point start = Clock::now();
        send_message(connection, job, key, number, AMQP_DELIVERY_NONPERSISTENT);
        const std::uint64_t tag = receive(connection, tally);
        samples[number] = Clock::now() - start;
        checked(amqp_basic_ack(connection.get(), channel, tag, 0));
    }
    Figures figures = tally.report(meter.stop());
    connection.close();
    return with_latencies(std::move(figures), std::move(samples));
}

Figures declare(const Job& job) {
    const PlainConnection connection{job};
    connection.answer(amqp_exchange_declare(connection.get(), channel, bytes(job.exchange),
                                            amqp_cstring_bytes("direct"), 0, 1, 0, 0, amqp_empty_table));
    amqp_table_entry_t type = text_entry("x-queue-type", job.quorum ? "quorum" : "classic");
    for (std::size_t index = 0; index < job.queues; ++index) {
        const std::string queue = job.queue(index);
        connection.answer(amqp_queue_declare(connection.get(), channel, bytes(queue), 0, 1, 0, 0, {1, &type}));
        connection.answer(amqp_queue_bind(connection.get(), channel, bytes(queue), bytes(job.exchange), bytes(queue),
                                          amqp_empty_table));
    }
    connection.close();
    return {};
}

/// Deletes what `declare` made, and says how many messages it still held.
Figures clean_up(const Job& job) {
    const PlainConnection connection{job};
    double left = 0;
    for (std::size_t index = 0; index < job.queues; ++index) {
        const std::string queue = job.queue(index);
        left += connection.answer(amqp_queue_declare(connection.get(), channel, bytes(queue), 1, 0, 0, 0, {}))
                    .message_count;
        connection.answer(amqp_queue_delete(connection.get(), channel, bytes(queue), 0, 0));
    }
    connection.answer(amqp_exchange_delete(connection.get(), channel, bytes(job.exchange), 0));
    connection.close();
    return {{"left", left}};
}

Figures version(const Job& job) {
    const PlainConnection connection{job};
    const amqp_table_t& properties = *amqp_get_server_properties(connection.get());
    Figures parts;
    for (const amqp_table_entry_t& entry : std::span(properties.entries, properties.entries + properties.num_entries)) {
        if (view(entry.key) == "version") {
            std::istringstream text{std::string{view(entry.value.value.bytes)}};
            for (const char* part : {"major", "minor", "patch"}) {
                int value = 0;
                (text >> value).ignore();
                parts[part] = value;
            }
        }
    }
    connection.close();
    return parts;
}

} // namespace
} // namespace bench

int main(int argc, char** argv) {
    using namespace bench;
    return run_role(argc, argv,
                    {{"publish", publish},
                     {"consume", consume},
                     {"latency", latency},
                     {"poll", poll},
                     {"round-trip", round_trip},
                     {"version", version},
                     {"declare", declare},
                     {"clean-up", clean_up}});
}
