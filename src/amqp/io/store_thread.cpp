#include "store_thread.hpp"

#include "amqp/store/claim_check.hpp"

#include <thread>
#include <utility>

namespace consoomer::detail {

StoreThread::~StoreThread() {
    cancel();
    const std::lock_guard lock{link_->mutex};
    link_->loop = nullptr;
}

void StoreThread::start(Call call, Done done) {
    std::stop_token stop;
    {
        const std::lock_guard lock{link_->mutex};
        if (!link_->calls.stop_possible()) {
            link_->calls = {};
        }
        stop = link_->calls.get_token();
    }
    const auto thrown = std::make_shared<std::exception_ptr>();
    Task report = [stop, thrown, done = std::move(done)] {
        if (!stop.stop_requested()) {
            done(*thrown ? std::optional{store_failure(*thrown)} : std::nullopt);
        }
    };
    const bool taken = thread_.post([link = link_, stop, thrown, call = std::move(call), report = std::move(report)] {
        try {
            call(stop);
        } catch (...) {
            *thrown = std::current_exception();
        }
        while (!stop.stop_requested()) {
            try {
                const std::lock_guard lock{link->mutex};
                if (link->loop != nullptr) {
                    link->loop->post(report);
                }
                return;
            } catch (const std::exception&) { // out of memory, and someone waits for this
                std::this_thread::yield();
            }
        }
    });
    if (!taken) {
        throw StoreError{
            "too many calls are waiting for the claim_check store; check that it is reachable, and try again later"};
    }
}

void StoreThread::cancel() {
    std::unique_lock lock{link_->mutex};
    std::stop_source calls = std::exchange(link_->calls, std::stop_source{std::nostopstate});
    lock.unlock();
    thread_.drop_waiting(); // behind a call that hangs, they would keep their bodies
    calls.request_stop();
}

} // namespace consoomer::detail
