#include <consoomer/consoomer.hpp>

#include <chrono>
#include <iostream>

using namespace std::chrono_literals;

int main(int argc, char** argv) {
    consoomer::Transport transport{argc > 1 ? argv[1] : ""};
    transport.setup();
    transport.send(consoomer::Envelope{"routine"});
    transport.send(consoomer::Envelope{"urgent"}.with(consoomer::PriorityStamp{9}));
    transport.send(consoomer::Envelope{"delayed"}.with(consoomer::DelayStamp{100ms}));
    for (int i = 0; i < 3; ++i) {
        const consoomer::Envelope envelope = transport.get(30s).at(0);
        std::cout << envelope.body() << '\n';
        transport.ack(envelope);
    }
}
