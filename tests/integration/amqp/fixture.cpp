#include "fixture.hpp"

#include <stdexcept>

namespace consoomer::testing {

Fixture::~Fixture() {
    try {
        for (const std::string kind : {"exchange", "queue"}) {
            const std::multiset<std::string> all = declared(kind + ".declare");
            for (const std::string& each : std::set<std::string>{all.begin(), all.end()}) {
                if (!each.starts_with("amq.")) {
                    kind == "queue" ? peer.delete_queue(each) : peer.delete_exchange(each);
                }
            }
        }
    } catch (const PeerRefused&) {
        // An exclusive queue whose connection is still closing. It goes by itself.
    }
}

Options Fixture::bare(const std::string& query) const {
    return parse_dsn(relay.dsn(name, query), {.logger = log.logger()});
}

Options Fixture::usual(const std::string& query) const {
    return parse_dsn(relay.dsn(name, query),
                     {.topology = {.queue = name}, .publish = {.publisher_confirms = true}, .logger = log.logger()});
}

Transport Fixture::ready(const std::string& query) const {
    Transport transport{usual(query)};
    transport.setup();
    return transport;
}

void Fixture::fill(std::size_t count) {
    peer.publish_numbered("", name, count);
}

bool Fixture::comes_to_hold(std::size_t count, const std::string& queue) {
    return wait_until([&] { return peer.message_count(queue.empty() ? name : queue) == count; });
}

std::string Fixture::dead_letter_option() {
    peer.declare_exchange(dead_letters, {.type = "fanout"});
    peer.declare_queue(dead_letters);
    peer.bind(dead_letters, dead_letters);
    return "queue_arguments[x-dead-letter-exchange]=" + dead_letters;
}

std::multiset<std::string> Fixture::declared(const std::string& method) const {
    std::multiset<std::string> names;
    for (const RelayedMethod& each : relay.methods(method)) {
        // Two reserved bytes, then the name after its length.
        names.insert(each.arguments.substr(3, static_cast<unsigned char>(each.arguments.at(2))));
    }
    return names;
}

std::vector<Envelope> take(Transport& transport, std::size_t count) {
    std::vector<Envelope> all;
    while (all.size() < count) {
        const std::vector<Envelope> batch = transport.get(patience);
        if (batch.empty()) {
            throw std::runtime_error{"only " + std::to_string(all.size()) + " of " + std::to_string(count) +
                                     " messages came"};
        }
        all.insert(all.end(), batch.begin(), batch.end());
    }
    return all;
}

Envelope take_one(Transport& transport) {
    return take(transport, 1).front();
}

Strings ack_bodies(Transport& transport, std::size_t count) {
    Strings bodies;
    while (bodies.size() < count) {
        for (const Envelope& envelope : take(transport, 1)) {
            bodies.push_back(envelope.body());
            transport.ack(envelope);
        }
    }
    return bodies;
}

Strings numbers(std::size_t count) {
    Strings all;
    while (all.size() < count) {
        all.push_back(std::to_string(all.size()));
    }
    return all;
}

Envelope keyed(const std::string& key) {
    return Envelope{key}.with(AmqpStamp{.routing_key = key});
}

const ReceivedStamp& received(const Envelope& envelope) {
    const auto* stamp = envelope.stamp<ReceivedStamp>();
    if (stamp == nullptr) {
        throw std::runtime_error{"the envelope has no ReceivedStamp"};
    }
    return *stamp;
}

Duration time_of(const std::function<void()>& call) {
    const Clock::time_point start = Clock::now();
    call();
    return std::chrono::ceil<Duration>(Clock::now() - start);
}

Background::Background(std::function<void(const std::stop_token&)> call)
    : result_{std::async(std::launch::async, std::move(call), stop_.get_token())} {}

Background::~Background() {
    stop_.request_stop();
}

bool Background::running() const {
    return result_.wait_for(0s) != std::future_status::ready;
}

void Background::join() {
    if (result_.wait_for(patience) != std::future_status::ready) {
        throw std::runtime_error{"the background call did not end"};
    }
    result_.get();
}

void Background::stop_and_join() {
    stop_.request_stop();
    join();
}

Background consuming(Transport& transport, std::function<void(const Envelope&)> handler) {
    return Background{
        [&transport, handler = std::move(handler)](const std::stop_token& stop) { transport.consume(handler, stop); }};
}

void Journal::add(std::string entry) {
    const std::lock_guard lock{mutex_};
    entries_.push_back(std::move(entry));
}

Strings Journal::entries() const {
    const std::lock_guard lock{mutex_};
    return entries_;
}

bool Journal::reaches(std::size_t count) const {
    return wait_until([&] { return entries().size() >= count; });
}

} // namespace consoomer::testing
