// Sends 1,000 orders and receives them again on one thread, which waits nowhere but in poll(). The same pattern fits
// any event loop: a callback only puts a task into the loop's queue and wakes it.
//
//   CONSOOMER_DSN='amqp-consoomer://localhost/%2f/orders?queue=billing' example_poll_loop

#include <consoomer/consoomer.hpp>

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <system_error>
#include <utility>

namespace {

class PollLoop {
public:
    PollLoop() {
        if (pipe(wakeup_.data()) != 0) {
            throw std::system_error{errno, std::generic_category(), "pipe"};
        }
    }
    PollLoop(const PollLoop&) = delete;
    PollLoop& operator=(const PollLoop&) = delete;
    ~PollLoop() {
        close(wakeup_[0]);
        close(wakeup_[1]);
    }

    // From any thread.
    void post(std::function<void()> task) {
        const std::lock_guard lock{mutex_};
        // The pipe holds one byte while there are tasks, so writing never blocks.
        if (tasks_.empty() && write(wakeup_[1], "!", 1) != 1) {
            throw std::system_error{errno, std::generic_category(), "write"};
        }
        tasks_.push_back(std::move(task));
    }

    void run() {
        while (running_) {
            pollfd watched{wakeup_[0], POLLIN, 0}; // your own sockets go beside it
            if (poll(&watched, 1, -1) > 0) {
                for (const auto& task : take_tasks()) {
                    task();
                }
            }
        }
    }

    void stop() { running_ = false; }

private:
    std::vector<std::function<void()>> take_tasks() {
        const std::lock_guard lock{mutex_};
        if (char byte = 0; read(wakeup_[0], &byte, 1) != 1) {
            throw std::system_error{errno, std::generic_category(), "read"};
        }
        return std::exchange(tasks_, {});
    }

    std::array<int, 2> wakeup_{};
    bool running_ = true;
    std::mutex mutex_;
    std::vector<std::function<void()>> tasks_;
};

class Orders {
public:
    Orders(PollLoop& loop, const char* dsn) : loop_{&loop}, transport_{dsn} {
        transport_.begin_setup(then([this] {
            send_more();
            receive();
        }));
    }

private:
    static constexpr int total = 1000;

    // A callback that goes on with `next` on the loop, or throws the failure there.
    consoomer::Callback then(const std::function<void()>& next) {
        return [loop = loop_, next](const std::exception_ptr& failure) {
            loop->post([failure, next] { failure ? std::rethrow_exception(failure) : next(); });
        };
    }

    void send_more() {
        for (; sent_ < total; ++sent_) {
            const consoomer::Envelope order{"order " + std::to_string(sent_)};
            if (!transport_.try_send(order, then([this] { count(confirmed_); }))) {
                transport_.notify_when_room([this] { loop_->post([this] { send_more(); }); });
                return;
            }
        }
    }

    // An outage gives no orders, and the transport keeps trying.
    std::vector<consoomer::Envelope> arrivals() {
        try {
            return transport_.try_get();
        } catch (const consoomer::Error& error) {
            if (!error.retryable()) {
                throw;
            }
            std::cerr << error.what() << '\n';
            return {};
        }
    }

    void receive() {
        for (const consoomer::Envelope& order : arrivals()) {
            if (received_ < total) {
                transport_.ack(order);
                count(received_);
            }
        }
        if (received_ < total) {
            transport_.notify_when_message([this] { loop_->post([this] { receive(); }); });
        }
    }

    void count(int& counter) {
        ++counter;
        if (confirmed_ == total && received_ == total) {
            std::cout << confirmed_ << " confirmed, " << received_ << " received\n";
            transport_.begin_close(then([this] { loop_->stop(); }));
        }
    }

    PollLoop* loop_;
    int sent_ = 0;
    int confirmed_ = 0;
    int received_ = 0;
    consoomer::Transport transport_; // last, so that its last callbacks find the other members alive
};

} // namespace

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN\n";
        return 2;
    }
    PollLoop loop;
    Orders orders{loop, dsn}; // NOLINT(misc-const-correctness): the loop's tasks change it
    loop.run();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
