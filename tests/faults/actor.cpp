// The scenarios that need a process of their own: fault_actor SCENARIO DSN

#include <consoomer/consoomer.hpp>

#include <fmt/core.h>

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <thread>

namespace {

using namespace consoomer;
using namespace std::chrono_literals;

void expect(bool condition, const char* what) {
    if (!condition) {
        throw std::runtime_error{fmt::format("expected that {}", what)};
    }
}

void say(const std::string& line) {
    fmt::print("{}\n", line);
    expect(std::fflush(stdout) == 0, "the output can be written");
}

Envelope next(Transport& transport) {
    const std::vector<Envelope> batch = transport.get(30s);
    expect(!batch.empty(), "a message comes");
    return batch.front();
}

template <class Expected>
bool throws(const std::function<void()>& call) {
    try {
        call();
        return false;
    } catch (const Expected&) {
        return true;
    }
}

/// Needs a prefetch of two.
void ack_second_and_die(const Options& options) {
    Transport transport{options};
    Envelope first = next(transport);
    Envelope second = next(transport);
    if (first.stamp<ReceivedStamp>()->delivery_tag > second.stamp<ReceivedStamp>()->delivery_tag) {
        std::swap(first, second);
    }
    expect(transport.ack(second), "the ack is taken");
    // Only the ack makes room for this one.
    const Envelope third = next(transport);
    say(second.body());
    expect(std::raise(SIGKILL) == 0, "the process dies");
}

void interrupt_every_10_ms() {
    struct sigaction without_restart{};
    without_restart.sa_handler = [](int) {};
    const itimerval timer{.it_interval = {.tv_sec = 0, .tv_usec = 10'000}, .it_value = {.tv_sec = 0, .tv_usec = 1}};
    expect(sigaction(SIGALRM, &without_restart, nullptr) == 0 && setitimer(ITIMER_REAL, &timer, nullptr) == 0,
           "the timer starts");
}

/// Writes until it has lost six connections.
void write_under_signals(Options options) {
    interrupt_every_10_ms();
    std::atomic<int> losses{0};
    options.events.lost = [&](const ConnectionEvent&) { ++losses; };
    Transport transport{options};
    const Envelope large{std::string(std::size_t{4} << 20U, 'x')};
    while (losses < 6) {
        try {
            transport.send(large);
        } catch (const ConnectionError& error) {
            expect(error.retryable(), "a lost connection is retryable");
        }
    }

    transport.purge();
    const auto start = Clock::now();
    expect(transport.get(300ms).empty() && Clock::now() - start >= 300ms, "a signal does not cut a wait short");
    transport.send(Envelope{"small"});
    expect(transport.ack(next(transport)), "a round trip works");
    transport.close();
    struct sigaction on_sigpipe{};
    expect(sigaction(SIGPIPE, nullptr, &on_sigpipe) == 0 && on_sigpipe.sa_handler == SIG_DFL, "SIGPIPE is untouched");
}

void fork_and_exit(Options options) {
    // Static, so that the child's exit() destroys them. The callback brings the event thread into being.
    options.events.connected = [](const ConnectionEvent&) {};
    static Transport transport{options};
    transport.send(Envelope{"before"});
    static const Envelope held = next(transport);

    for (int round = 0; round < 20; ++round) {
        // The I/O thread is busy with this, and may hold a lock at the moment of the fork.
        const Confirmation in_flight = transport.send_async(Envelope{"during"});
        const pid_t child = fork();
        if (child == 0) {
            const bool refused = throws<Closed>([&] { transport.send(Envelope{"from the child"}); }) &&
                                 throws<Closed>([&] { transport.ack(held); }) &&
                                 throws<Closed>([&] { in_flight.wait(); });
            std::exit(refused ? 0 : 1); // NOLINT(concurrency-mt-unsafe): the scenario
        }
        int status = -1;
        expect(child > 0 && waitpid(child, &status, 0) == child && status == 0, "the child exits with 0");
        in_flight.wait();
        expect(transport.ack(next(transport)), "the parent still consumes");
    }

    expect(transport.ack(held), "the parent's delivery is still its own");
    transport.close();
}

/// As a daemon does.
void fork_before_first_use(const Options& options) {
    Transport transport{options};
    for (int round = 0; round < 2; ++round) {
        const pid_t child = fork();
        if (child == 0) {
            transport.send(Envelope{"from a child"});
            return;
        }
        int status = -1;
        expect(child > 0 && waitpid(child, &status, 0) == child && status == 0, "the child exits with 0");
    }
    const Envelope first = next(transport);
    expect(first.properties().message_id != next(transport).properties().message_id, "the ids differ");
}

void run_out_of_descriptors(const Options& options) {
    rlimit plenty{};
    expect(getrlimit(RLIMIT_NOFILE, &plenty) == 0, "the limit can be read");
    const auto lowest_free = [] {
        const int descriptor = dup(0);
        close(descriptor);
        return static_cast<rlim_t>(descriptor);
    };
    for (rlim_t spare = 0; spare < 4; ++spare) {
        Transport transport{options};
        const rlimit few{lowest_free() + spare, plenty.rlim_max};
        expect(setrlimit(RLIMIT_NOFILE, &few) == 0, "the limit can be lowered");
        const bool refused = throws<ConnectionError>([&] { (void)transport.get(1ms); }) &&
                             throws<ConnectionError>([&] { transport.send(Envelope{"refused"}); }) &&
                             throws<ConnectionError>([&] { transport.connect(); });
        expect(setrlimit(RLIMIT_NOFILE, &plenty) == 0 && refused, "each call throws");
        transport.send(Envelope{"later"});
        expect(transport.ack(next(transport)), "the transport recovers");
    }
}

/// Prints each body, up to "last".
void consume_to_last(const Options& options) {
    Transport transport{options};
    const std::stop_source stop;
    transport.consume(
        [source = stop](const Envelope& envelope) mutable {
            say(envelope.body());
            if (envelope.body() == "last") {
                source.request_stop();
            }
        },
        stop.get_token());
    say(fmt::format("poisoned {}", transport.metrics().poisoned));
    transport.close();
}

long resident_kib() {
    long size = 0;
    long resident = 0;
    std::ifstream{"/proc/self/statm"} >> size >> resident;
    expect(resident > 0, "/proc/self/statm can be read");
    return resident * sysconf(_SC_PAGESIZE) / 1024;
}

/// Prints the resident memory after 100,000 messages and after a million.
void move_a_million(const Options& options) {
    constexpr int burst = 5000;
    Transport transport{options};
    transport.setup();
    for (int moved = 0; moved < 1'000'000;) {
        for (int index = 0; index < burst; ++index) {
            transport.send(Envelope{std::to_string(moved + index), {{"index", index}}});
        }
        transport.flush();
        for (int index = 0; index < burst; ++index) {
            const Envelope envelope = next(transport);
            expect(envelope.body() == std::to_string(moved++), "messages come once and in order");
            transport.ack(envelope);
        }
        if (moved == 100'000 || moved == 1'000'000) {
            say(std::to_string(resident_kib()));
        }
    }
    transport.close();
}

} // namespace

int main(int argc, char** argv) try {
    const std::map<std::string, std::function<void(const Options&)>> scenarios{
        {"ack-second-and-die", ack_second_and_die},
        {"write-under-signals", write_under_signals},
        {"fork-and-exit", fork_and_exit},
        {"consume-to-last", consume_to_last},
        {"move-a-million", move_a_million},
        {"fork-before-first-use", fork_before_first_use},
        {"run-out-of-descriptors", run_out_of_descriptors},
    };
    expect(argc == 3 && scenarios.contains(argv[1]), "the arguments are a scenario and a DSN");
    scenarios.at(argv[1])(parse_dsn(argv[2]));
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
