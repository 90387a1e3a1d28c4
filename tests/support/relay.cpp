#include "relay.hpp"

#include "broker.hpp"
#include "relay_loop.hpp"

#include <algorithm>
#include <iterator>

namespace consoomer::testing {
namespace {

template <class Question>
auto ask(RelayLoop& loop, const Question& question) {
    decltype(question()) answer{};
    loop.call([&] { answer = question(); });
    return answer;
}

std::size_t total(RelayLoop& loop, Direction wanted, std::size_t RelayLoop::Traffic::* counter) {
    return ask(loop, [&] {
        return (covers(wanted, Direction::to_broker) ? loop.traffic[0].*counter : 0) +
               (covers(wanted, Direction::to_client) ? loop.traffic[1].*counter : 0);
    });
}

void arm(RelayLoop& loop, const RelayLoop::Trap& trap) {
    loop.call([&] {
        loop.trap = trap;
        loop.trap_sprung = false;
    });
}

auto matching(std::string_view name, Direction direction) {
    return [=](const RelayedMethod& method) {
        return (name.empty() || method.name == name) && covers(direction, method.direction);
    };
}

} // namespace

std::uint64_t RelayedMethod::delivery_tag() const {
    return big_endian(std::string_view{arguments}.substr(0, 8));
}

bool RelayedMethod::multiple() const {
    return (arguments.at(8) & 1) != 0;
}

Relay::Relay(std::uint16_t target_port) : loop_{std::make_unique<RelayLoop>(target_port)} {}

Relay::~Relay() = default;

std::uint16_t Relay::port() const {
    return loop_->port();
}

std::string Relay::dsn(std::string_view exchange, std::string_view query) const {
    return dsn_for(port(), exchange, query);
}

void Relay::cut() {
    loop_->call([this] { loop_->links.clear(); });
}

void Relay::reset() {
    loop_->call([this] {
        std::ranges::for_each(loop_->links, RelayLoop::reset_on_close);
        loop_->links.clear();
    });
}

void Relay::stall(Direction direction) {
    loop_->call([&] { loop_->stalled = direction; });
}

void Relay::go_silent(Direction direction) {
    loop_->call([&] { loop_->silent = direction; });
}

void Relay::silence_open_connections() {
    loop_->call([this] {
        for (RelayLoop::Link& link : loop_->links) {
            link.forgotten = true;
        }
    });
}

void Relay::refuse() {
    loop_->call([this] { loop_->listener = {}; });
}

void Relay::resume() {
    loop_->call([this] {
        loop_->stalled.reset();
        loop_->silent.reset();
        loop_->links.remove_if([](const RelayLoop::Link& link) {
            const bool broken = link.lost_bytes && !link.forgotten;
            if (broken) {
                RelayLoop::reset_on_close(link);
            }
            return broken;
        });
        if (!loop_->listener) {
            loop_->listener = Socket::listen(port());
        }
    });
}

void Relay::cut_after_frames(Direction direction, std::size_t count) {
    arm(*loop_, {.direction = direction, .frames = count});
}

void Relay::cut_after_bytes(Direction direction, std::size_t count) {
    arm(*loop_, {.direction = direction, .bytes = count});
}

void Relay::cut_before(std::string_view method_name) {
    arm(*loop_, {.method = std::string{method_name}});
}

void Relay::stall_before(std::string_view method_name) {
    arm(*loop_, {.method = std::string{method_name}, .stalls = true});
}

bool Relay::has_cut() const {
    return ask(*loop_, [this] { return loop_->trap_sprung; });
}

void Relay::disarm() {
    loop_->call([this] { loop_->trap.reset(); });
}

void Relay::inject(std::uint8_t type, std::uint16_t number, std::string_view payload) {
    std::string frame{static_cast<char>(type), static_cast<char>(number >> 8U), static_cast<char>(number), 0, 0};
    frame += {static_cast<char>(payload.size() >> 8U), static_cast<char>(payload.size())};
    frame.append(payload).push_back('\xCE');
    loop_->call([&] {
        if (!loop_->links.empty()) {
            loop_->links.back().client.send(frame);
        }
    });
}

std::size_t Relay::connections() const {
    return ask(*loop_, [this] { return loop_->accepted; });
}

std::size_t Relay::open_connections() const {
    return ask(*loop_, [this] { return loop_->links.size(); });
}

std::size_t Relay::bytes(Direction direction) const {
    return total(*loop_, direction, &RelayLoop::Traffic::bytes);
}

std::size_t Relay::frames(Direction direction) const {
    return total(*loop_, direction, &RelayLoop::Traffic::frames);
}

std::size_t Relay::heartbeats(Direction direction) const {
    return total(*loop_, direction, &RelayLoop::Traffic::heartbeats);
}

std::vector<RelayedMethod> Relay::methods(std::string_view name, Direction direction) const {
    std::vector<RelayedMethod> found;
    loop_->call([&] { std::ranges::copy_if(loop_->methods, std::back_inserter(found), matching(name, direction)); });
    return found;
}

std::size_t Relay::count(std::string_view name, Direction direction) const {
    return static_cast<std::size_t>(
        ask(*loop_, [&] { return std::ranges::count_if(loop_->methods, matching(name, direction)); }));
}

} // namespace consoomer::testing
