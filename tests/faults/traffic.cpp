#include "traffic.hpp"

#include <algorithm>
#include <thread>

namespace consoomer::testing {

Background::Background(std::function<void(const std::stop_token&)> task)
    : result_{std::async(std::launch::async, std::move(task), stop_.get_token())} {}

Background::~Background() {
    stop_.request_stop();
}

bool Background::ended() const {
    return !result_.valid() || result_.wait_for(0s) == std::future_status::ready;
}

void Background::finish() {
    stop_.request_stop();
    result_.get();
}

Consuming::Consuming(Transport& transport, std::function<void(const Envelope&)> handler)
    : task{[this, &transport, handler = std::move(handler)](const std::stop_token& stop) {
          const auto handle = [&](const Envelope& envelope) {
              if (handler) {
                  handler(envelope);
              }
              bodies.add(envelope.body());
          };
          transport.consume(handle, stop);
      }} {}

bool Consuming::handles(const std::string& body) const {
    const auto handled = [&] { return std::ranges::count(bodies.all(), body) > 0; };
    return wait_until([&] { return task.ended() || handled(); }) && handled();
}

Sending::Sending(Transport& transport, std::size_t first_number)
    : next{first_number}, task{[this, &transport](const std::stop_token& stop) {
          while (!stop.stop_requested()) {
              // The pace leaves the CPU to a broker that is starting.
              const auto next_burst = Clock::now() + 20ms;
              send_burst(transport);
              std::this_thread::sleep_until(next_burst);
          }
      }} {}

void Sending::send_burst(Transport& transport) {
    std::vector<std::pair<std::string, Confirmation>> burst;
    while (burst.size() < 20) {
        const std::string body = std::to_string(next++);
        if (const auto failure = failure_of([&] { burst.emplace_back(body, transport.send_async(Envelope{body})); })) {
            record(body, failure);
            break;
        }
    }
    for (const auto& send : burst) {
        record(send.first, failure_of([&] { send.second.wait(); }));
    }
}

void Sending::record(const std::string& body, const std::optional<Error>& failure) {
    if (!failure) {
        confirmed.add(body);
    } else if (failure->retryable()) {
        (failure->may_have_arrived() ? unknown : refused).add(body);
    } else {
        throw std::runtime_error{std::string{"a send failed for good: "} + failure->what()};
    }
}

} // namespace consoomer::testing
