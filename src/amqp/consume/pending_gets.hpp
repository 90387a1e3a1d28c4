#pragma once

#include "amqp/io/transport_core.hpp"
#include "delivery_buffer.hpp"
#include "subscriber.hpp"

#include <list>

namespace consoomer::detail {

/// One wait for messages that holds no thread.
struct GetRequest {
    std::size_t most = 1;
    DeliveryBuffer::TakeCall call{};
    /// As for `consume()`: it outlives outages, and ends only for a permanent error.
    bool outlives_outages = false;
    /// Where the messages go. It must live until the callback, and stays empty after a timeout or a `stop_consuming()`.
    std::vector<Envelope>* batch = nullptr;
};

class Receiver;

/// Serves such waits in order, and starts the consumers for them. For use on the loop.
class PendingGets {
public:
    PendingGets(TransportCore& core, Receiver& receiver, Subscriber& subscriber) noexcept
        : core_{&core}, receiver_{&receiver}, subscriber_{&subscriber} {}

    /// From any thread. Throws as `PendingCalls::begin` does.
    Canceller begin(const GetRequest& request, Callback done);

    /// After each change of the delivery buffer.
    void serve();

private:
    class Get;

    void note_outage(std::uint64_t attempt, const std::string& cause);

    TransportCore* core_;
    Receiver* receiver_;
    Subscriber* subscriber_;
    std::list<Get*> line_;
    /// What the whole line has last been told.
    DeliveryBuffer::Progress seen_;
    std::uint64_t last_failed_attempt_ = 0;
    std::string last_outage_;
};

} // namespace consoomer::detail
