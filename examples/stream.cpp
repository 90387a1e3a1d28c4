// A stream keeps its messages, so a reader can start anywhere. This reads three, then the last two again.
//
//   CONSOOMER_DSN='amqp-consoomer://localhost/%2f/audit?queue=audit&confirm_timeout=5' example_stream

#include <consoomer/consoomer.hpp>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>

using namespace consoomer;
using namespace std::chrono_literals;

namespace {

// Returns the offset of the last one. A service would store it, and start after it next time.
std::uint64_t read_from(Options options, StreamOffset start, int count) {
    options.consume.stream_offset = start;
    Transport reader{options};
    std::uint64_t offset = 0;
    while (count > 0) {
        for (const Envelope& entry : reader.get(5s)) {
            offset = entry.stamp<ReceivedStamp>()->stream_offset.value();
            std::cout << offset << ": " << entry.body() << '\n';
            // An ack deletes nothing here. It lets the broker send more.
            reader.ack(entry);
            --count;
        }
    }
    return offset;
}

} // namespace

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN\n";
        return 2;
    }
    Options options = parse_dsn(dsn);
    options.topology.queue_type = QueueType::stream;

    Transport writer{options};
    writer.setup();
    for (const char* entry : {"opened", "paid", "shipped"}) {
        writer.send(Envelope{entry});
    }
    writer.flush();

    const std::uint64_t last = read_from(options, StreamPosition::first, 3);
    read_from(options, last - 1, 2);
} catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
