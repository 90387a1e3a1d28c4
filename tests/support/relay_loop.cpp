#include "relay_loop.hpp"

#include <algorithm>

namespace consoomer::testing {
namespace {

using Link = RelayLoop::Link;
using Lane = RelayLoop::Lane;

constexpr std::size_t chunk_size = 65536;
constexpr std::size_t most_methods = 200'000;

const Socket& source_of(const Link& link, const Lane& lane) {
    return lane.direction == Direction::to_broker ? link.client : link.broker;
}

const Socket& sink_of(const Link& link, const Lane& lane) {
    return lane.direction == Direction::to_broker ? link.broker : link.client;
}

} // namespace

RelayLoop::RelayLoop(std::uint16_t target_port) : target_port_{target_port}, reserved_{Socket::reserve_port()} {
    const Socket meeting = Socket::listen();
    wake_up_ = Socket::connect(meeting.port());
    Socket::wait_for_any(std::array{&meeting}, {});
    woken_ = meeting.accept();
    wake_up_.never_wait();
    woken_.never_wait();
    listener = Socket::listen(port());
    thread_ = std::thread{[this] { run(); }};
}

RelayLoop::~RelayLoop() {
    call([this] { stopping_ = true; });
    thread_.join();
}

void RelayLoop::call(const std::function<void()>& action) {
    const std::scoped_lock turn{one_caller_};
    std::unique_lock lock{mutex_};
    action_ = &action;
    wake_up_.send("!");
    done_.wait(lock, [this] { return action_ == nullptr; });
}

void RelayLoop::reset_on_close(const Link& link) {
    link.client.reset_on_close();
    link.broker.reset_on_close();
}

void RelayLoop::run() {
    while (!stopping_) {
        wait_for_work();
        std::array<char, 64> ignored{};
        static_cast<void>(woken_.receive(ignored));
        accept();
        for (Link& link : links) {
            for (Lane& lane : link.lanes) {
                read(link, lane);
                write(link, lane);
            }
        }
        links.remove_if([this](const Link& link) { return finished(link); });

        const std::scoped_lock lock{mutex_};
        if (action_ != nullptr) {
            (*action_)();
            links.remove_if([this](const Link& link) { return finished(link); });
            action_ = nullptr;
            done_.notify_all();
        }
    }
}

void RelayLoop::wait_for_work() {
    std::vector<const Socket*> readable{&woken_, &listener};
    std::vector<const Socket*> writable;
    for (const Link& link : links) {
        for (const Lane& lane : link.lanes) {
            if (wants_input(link, lane)) {
                readable.push_back(&source_of(link, lane));
            }
            if (!lane.pending.empty() && !is_stalled(lane)) {
                writable.push_back(&sink_of(link, lane));
            }
        }
    }
    Socket::wait_for_any(readable, writable);
}

void RelayLoop::accept() {
    for (;;) {
        Link link{.client = listener.accept()};
        if (!link.client) {
            return;
        }
        link.number = accepted++;
        link.broker = Socket::connect(target_port_);
        if (link.broker) {
            link.client.never_wait();
            link.broker.never_wait();
            links.push_back(std::move(link));
        }
    }
}

bool RelayLoop::is_stalled(const Lane& lane) const {
    return stalled && covers(*stalled, lane.direction);
}

bool RelayLoop::is_silent(const Link& link, const Lane& lane) const {
    return link.forgotten || (silent && covers(*silent, lane.direction));
}

bool RelayLoop::wants_input(const Link& link, const Lane& lane) const {
    return !lane.source_closed && !link.being_cut && !is_stalled(lane) && lane.pending.size() < chunk_size;
}

bool RelayLoop::finished(const Link& link) const {
    const auto flushed = [](const Lane& lane) { return lane.pending.empty(); };
    const auto closed = [](const Lane& lane) { return lane.source_closed; };
    if (link.being_cut) {
        return std::ranges::all_of(link.lanes, flushed);
    }
    return std::ranges::all_of(link.lanes, closed) || std::ranges::any_of(link.lanes, [&](const Lane& lane) {
               return closed(lane) && flushed(lane) && !is_silent(link, lane) && !is_stalled(lane);
           });
}

void RelayLoop::read(Link& link, Lane& lane) {
    if (!wants_input(link, lane)) {
        return;
    }
    std::array<char, chunk_size> buffer; // NOLINT(cppcoreguidelines-pro-type-member-init)
    const std::optional<std::size_t> size = source_of(link, lane).receive(buffer);
    if (!size || *size == 0) {
        lane.source_closed = !size;
        return;
    }
    if (is_silent(link, lane)) {
        link.lost_bytes = true;
        return;
    }
    lane.partial.append(buffer.data(), *size);
    const bool speaks_amqp = link.speaks_amqp.value_or(opens_amqp(lane.partial));
    link.speaks_amqp = speaks_amqp;

    std::string_view rest = lane.partial;
    while (!link.being_cut) {
        const Piece piece = speaks_amqp ? first_piece(rest) : Piece{.size = rest.size()};
        if (piece.size == 0) {
            break;
        }
        let_through(link, lane, piece, rest.substr(0, piece.size));
        rest.remove_prefix(piece.size);
    }
    lane.partial.erase(0, lane.partial.size() - rest.size());
}

void RelayLoop::let_through(Link& link, Lane& lane, const Piece& piece, std::string_view bytes) {
    if (trap && covers(trap->direction, lane.direction)) {
        if (trap->bytes) {
            bytes = bytes.substr(0, *trap->bytes);
            *trap->bytes -= bytes.size();
            link.being_cut = *trap->bytes == 0;
        } else if (trap->stalls && !trap->method.empty() && trap->method == piece.method) {
            stalled = lane.direction;
            trap_sprung = true;
            trap->method.clear();
        } else if (trap->frames == 0U || (!trap->method.empty() && trap->method == piece.method)) {
            bytes = {};
            link.being_cut = true;
        } else if (trap->frames && piece.kind == Piece::Kind::frame) {
            link.being_cut = --*trap->frames == 0;
        }
        if (link.being_cut) {
            trap.reset();
            trap_sprung = true;
        }
    }

    lane.pending += bytes;
    Traffic& counts = traffic.at(static_cast<std::size_t>(lane.direction));
    counts.bytes += bytes.size();
    if (bytes.size() < piece.size) {
        return;
    }
    counts.frames += piece.kind == Piece::Kind::frame ? 1 : 0;
    counts.heartbeats += piece.kind == Piece::Kind::heartbeat ? 1 : 0;
    if (!piece.method.empty() && methods.size() < most_methods) {
        methods.push_back({link.number, lane.direction, piece.channel, piece.method, std::string{piece.arguments}});
    }
}

void RelayLoop::write(Link& link, Lane& lane) {
    if (lane.pending.empty() || is_stalled(lane)) {
        return;
    }
    lane.pending.erase(0, sink_of(link, lane).send(lane.pending).value_or(lane.pending.size()));
}

} // namespace consoomer::testing
