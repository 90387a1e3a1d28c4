#include "scene.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace consoomer::testing {

std::optional<Error> failure_of(const std::function<void()>& call) {
    try {
        call();
        return std::nullopt;
    } catch (const Error& error) {
        return error;
    }
}

Scene::Scene(const Broker& broker, Link link)
    : peer{broker.port()}, name{peer.temporary_name("fault")},
      relay{link == Link::tls ? broker.tls_port() : broker.port()}, link_{link} {}

std::string Scene::dsn(std::string_view query) const {
    const std::string all = fmt::format("queue={}{}{}", name, query.empty() ? "" : "&", query);
    if (link_ == Link::tls) {
        return fmt::format("amqps-consoomer://localhost:{}/%2f/{}?ssl_cacert={}&{}", relay.port(), name,
                           certificate("ca.pem"), all);
    }
    return relay.dsn(name, all);
}

Options Scene::options(std::string_view query) {
    Options options = parse_dsn(dsn(query));
    options.logger = log.logger();
    options.events.lost = [this](const ConnectionEvent& event) { lost.add(event); };
    options.events.blocked = [this](const ConnectionEvent& event) { blocked.add(event); };
    options.events.unblocked = [this](const ConnectionEvent& event) { unblocked.add(event); };
    options.events.send_failed = [this](const Envelope& envelope, const Error&) { failed_bodies.add(envelope.body()); };
    return options;
}

void Scene::declare(const Table& queue_arguments) {
    peer.declare_exchange(name);
    peer.declare_queue(name, {.arguments = queue_arguments});
    peer.bind(name, name);
}

void Scene::put(const std::string& body) {
    peer.publish("", name, {.body = body});
}

bool Scene::queue_reaches(std::size_t count) {
    return wait_until([&] { return peer.message_count(name) == count; });
}

Envelope receive(Transport& transport) {
    const std::vector<Envelope> batch = transport.get(patience);
    if (batch.empty()) {
        throw std::runtime_error{"no message came"};
    }
    return batch.front();
}

Bodies numbered(std::size_t count) {
    Bodies bodies(count);
    std::ranges::generate(bodies, [number = 0]() mutable { return std::to_string(number++); });
    return bodies;
}

std::vector<Confirmation> send_all(Transport& transport, const Bodies& bodies) {
    std::vector<Confirmation> confirmations;
    confirmations.reserve(bodies.size());
    for (const std::string& body : bodies) {
        confirmations.push_back(transport.send_async(Envelope{body}));
    }
    return confirmations;
}

Bodies missing(Bodies wanted, Bodies found) {
    std::sort(found.begin(), found.end());
    std::erase_if(wanted,
                  [&](const std::string& body) { return std::binary_search(found.begin(), found.end(), body); });
    return wanted;
}

} // namespace consoomer::testing
