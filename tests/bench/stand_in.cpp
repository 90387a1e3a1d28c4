// A broker that does no work, to show a client's own ceiling. It prints its loopback port, serves until its standard
// input closes, and then prints what it counted.
#include "job.hpp"
#include "meter.hpp"
#include "stand_in_session.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <future>
#include <iostream>
#include <system_error>
#include <thread>
#include <vector>

namespace bench {
namespace {

template <class Result>
Result succeeded(Result result, const char* call) {
    if (result < 0) {
        throw std::system_error{errno, std::generic_category(), call};
    }
    return result;
}

class Socket {
public:
    explicit Socket(int descriptor) : descriptor_{succeeded(descriptor, "socket")} {}
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;
    ~Socket() { ::close(descriptor_); }

    [[nodiscard]] int get() const { return descriptor_; }

    void send(std::string_view data) const {
        while (!data.empty()) {
            const ssize_t sent = succeeded(::send(descriptor_, data.data(), data.size(), MSG_NOSIGNAL), "send");
            data.remove_prefix(static_cast<std::size_t>(sent));
        }
    }

private:
    int descriptor_;
};

struct Counts {
    Tally published{};
    std::uint64_t acked = 0;
};

/// Waking up for each message of a client that writes them singly would cost the stand-in as much as that client, and
/// the client a wake-up for each write. A short nap lets them gather.
void nap_after_small_read(std::size_t bytes, std::uint64_t messages) {
    if (messages > 0 && messages < 8 && bytes < 4096) {
        std::this_thread::sleep_for(std::chrono::microseconds{20});
    }
}

Counts serve(int descriptor, const Job& job, std::atomic<std::size_t>& next_number) {
    const Socket socket{descriptor};
    const int on = 1;
    succeeded(::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
    StandInSession session{job, next_number};
    const auto settled = [&session] { return session.acked() + session.published().messages; };
    std::vector<char> buffer(std::size_t{4} * frame_max);
    std::size_t kept = 0;
    for (ssize_t got = 0; (got = ::recv(socket.get(), &buffer[kept], buffer.size() - kept, 0)) > 0;) {
        const std::uint64_t before = settled();
        kept += static_cast<std::size_t>(got);
        const std::size_t used = session.receive({buffer.data(), kept});
        kept -= used;
        std::memmove(buffer.data(), buffer.data() + used, kept);
        for (std::string_view data = session.output(); !data.empty(); data = session.output()) {
            socket.send(data);
        }
        nap_after_small_read(used, settled() - before);
    }
    return {session.published(), session.acked()};
}

std::uint16_t listen_on_loopback(const Socket& listener) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    succeeded(::bind(listener.get(), generic, size), "bind");
    succeeded(::listen(listener.get(), SOMAXCONN), "listen");
    succeeded(::getsockname(listener.get(), generic, &size), "getsockname");
    return ntohs(address.sin_port);
}

Figures stand_in(const Job& job) {
    const Socket listener{::socket(AF_INET, SOCK_STREAM, 0)};
    std::cout << listen_on_loopback(listener) << '\n' << std::flush;

    const Meter meter;
    std::atomic<std::size_t> next_number{0};
    std::vector<std::future<Counts>> connections;
    std::array waits{pollfd{STDIN_FILENO, POLLIN, 0}, pollfd{listener.get(), POLLIN, 0}};
    while (succeeded(::poll(waits.data(), waits.size(), -1), "poll") > 0 && waits[0].revents == 0) {
        connections.push_back(std::async(std::launch::async, serve, ::accept(listener.get(), nullptr, nullptr),
                                         std::cref(job), std::ref(next_number)));
    }
    Counts total;
    for (std::future<Counts>& connection : connections) {
        const Counts counts = connection.get();
        total.published.merge(counts.published);
        total.acked += counts.acked;
    }
    Figures figures = total.published.report(meter.stop());
    figures["acked"] = static_cast<double>(total.acked);
    return figures;
}

} // namespace
} // namespace bench

int main(int argc, char** argv) {
    return bench::run_role(argc, argv, {{"serve", bench::stand_in}});
}
