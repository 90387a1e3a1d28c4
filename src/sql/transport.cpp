#include <consoomer/sql/transport.hpp>

#include "sql/dialects/dialect.hpp"
#include "sql/queue/queue.hpp"

#include "common/trace_scope.hpp"

// Sending and consuming. What an operator does with stored rows is in stored_rows.cpp.
namespace consoomer::sql {

namespace {

constexpr std::size_t default_prefetch = 10;

/// Within a handler, the copy continues that message's trace.
Envelope traced(const Envelope& envelope) {
    return consoomer::detail::traced_send({}, {}, envelope, [](Envelope copy) { return copy; });
}

} // namespace

Transport::Transport(std::string_view dsn) : Transport{parse_dsn(dsn)} {}
Transport::Transport(Options options) : queue_{std::make_unique<detail::Queue>(std::move(options))} {}
Transport::Transport(Transport&& other) noexcept = default;
Transport& Transport::operator=(Transport&& other) noexcept = default;
Transport::~Transport() = default;

detail::Queue& Transport::queue() const {
    if (!queue_) {
        throw InvalidArgument{"this SQL transport has been moved from; use the one that it was moved to"};
    }
    return *queue_;
}

void Transport::setup(const std::stop_token& stop) {
    queue().setup(stop);
}

bool Transport::table_exists(const std::stop_token& stop) {
    try {
        return detail::dialect_of(options()).table_exists(*queue().lease(stop), options(), stop);
    } catch (const detail::MissingTable&) {
        return false;
    }
}

RowId Transport::send(const Envelope& envelope, const std::stop_token& stop) {
    const Envelope copy = traced(envelope);
    return queue().insert({&copy, 1}, stop);
}

void Transport::send_all(std::span<const Envelope> envelopes, const std::stop_token& stop) {
    std::vector<Envelope> copies(envelopes.size());
    std::ranges::transform(envelopes, copies.begin(), traced);
    if (!copies.empty()) {
        queue().insert(copies, stop);
    }
}

std::vector<Envelope> Transport::get(Duration timeout, const std::stop_token& stop) {
    detail::Consumer& consumer = queue().consumer();
    consumer.start({.prefetch = options().prefetch.value_or(default_prefetch)}, {});
    return consumer.get(timeout, stop);
}

bool Transport::ack(const Envelope& envelope) {
    return queue().ack(envelope);
}

bool Transport::reject(const Envelope& envelope) {
    return queue().reject(envelope);
}

bool Transport::requeue(const Envelope& envelope) {
    return queue().requeue(envelope);
}

void Transport::flush(const std::stop_token& stop) {
    queue().consumer().flush(stop);
}

void Transport::stop_consuming(const std::stop_token& stop) {
    queue().stop_consuming(stop);
}

Metrics Transport::metrics() const {
    return queue().metrics();
}

Health Transport::health() const {
    return metrics().health;
}

const Options& Transport::options() const {
    return queue().options();
}

} // namespace consoomer::sql
