#include <consoomer/detail/async/async_core.hpp>

#include "amqp/topology/admin.hpp"
#include "amqp/transport_access.hpp"
#include "amqp/transport_state.hpp"
#include "common/trace_scope.hpp"
#include "handling.hpp"

namespace consoomer::detail {

/// Of detached sends that were refused before they were queued. The send queue remembers the later failures.
struct AsyncCore::Refusals {
    std::mutex mutex;
    std::exception_ptr first;
};

AsyncCore::AsyncCore(Transport transport, std::shared_ptr<OperationRegistry> registry)
    : transport_{std::move(transport)}, registry_{std::move(registry)}, refusals_{std::make_shared<Refusals>()} {}

TransportState& AsyncCore::open_state() {
    TransportState& state = *TransportAccess::state(transport_);
    state.prepare_to_call_back();
    return state;
}

Canceller AsyncCore::connect(AsyncOperation& operation) {
    return admin::begin_connect(*open_state().core, operation.callback());
}

Canceller AsyncCore::setup(AsyncOperation& operation) {
    return TransportAccess::begin_setup(transport_, operation.callback());
}

Canceller AsyncCore::send(AsyncOperation& operation, const Envelope& envelope, const Envelope* request) {
    const bool told = !operation.is_detached();
    Callback done = operation.callback();
    Handling* handling = Handling::current(*this);
    if (handling != nullptr) {
        done = [kept = handling->shared_from_this(), told, next = std::move(done)](std::exception_ptr failure) {
            kept->end_send(failure, told);
            next(std::move(failure));
        };
        handling->begin_send();
    }
    try {
        return TransportAccess::begin_send(transport_, envelope, request, told, std::move(done));
    } catch (...) {
        if (handling != nullptr) {
            handling->end_send(std::current_exception(), told);
        }
        if (!told) {
            TransportAccess::state(transport_)->core->log().current_exception("a detached send was refused");
            const std::lock_guard lock{refusals_->mutex};
            refusals_->first = refusals_->first ? refusals_->first : std::current_exception();
        }
        throw;
    }
}

Callback AsyncCore::reporting_refusals(Callback done) {
    return [refusals = refusals_, done = std::move(done)](std::exception_ptr failure) {
        if (!failure) {
            const std::lock_guard lock{refusals->mutex};
            std::swap(failure, refusals->first);
        }
        done(std::move(failure));
    };
}

Canceller AsyncCore::flush(AsyncOperation& operation) {
    return open_state().sender->begin_flush(reporting_refusals(operation.callback()));
}

Canceller AsyncCore::request(AsyncOperation& operation, const Envelope& envelope, Duration timeout) {
    Sender& sender = *open_state().sender;
    const Options& options = transport_.options();
    return traced_send(options.tracer, options.topology.exchange, envelope, [&](Envelope ready) {
        return sender.begin_request(std::move(ready), timeout, operation.messages(), operation.callback());
    });
}

Canceller AsyncCore::get(AsyncOperation& operation, Duration timeout) {
    const std::shared_ptr<Receiver>& receiver = open_state().receiver;
    operation.takes_from(receiver);
    GetRequest wanted{
        .most = transport_.options().consume.batch_size, .call = {.timeout = timeout}, .batch = &operation.messages()};
    return receiver->begin_get(wanted, operation.callback());
}

Canceller AsyncCore::stop_consuming(AsyncOperation& operation) {
    ++stops_begun_;
    try {
        return open_state().receiver->begin_stop(false, transport_.options().connection.rpc_timeout,
                                                 operation.callback());
    } catch (const Closed&) {
        operation.callback()(nullptr);
        return {};
    }
}

void AsyncCore::begin_close(const std::stop_source& stop, Callback done) {
    registry_->close_in_background(stop, [&](std::function<void()> ended) {
        // It holds this object, whose destructor would otherwise wait for the close.
        TransportState::begin_close(TransportAccess::state(transport_), stop.get_token(),
                                    [self = shared_from_this(), done = std::move(done),
                                     ended = std::move(ended)](std::exception_ptr failure) mutable {
                                        const ScopeExit announce{[&] {
                                            self.reset();
                                            ended();
                                        }};
                                        std::exchange(done, {})(std::move(failure));
                                    });
    });
}

Canceller AsyncCore::close(AsyncOperation& operation) {
    std::stop_source stop;
    begin_close(stop, reporting_refusals(operation.callback()));
    return [stop]() mutable { stop.request_stop(); };
}

void AsyncCore::dispose() noexcept {
    try {
        begin_close(std::stop_source{}, log_failure_of_destructor(TransportAccess::state(transport_)->core->log()));
    } catch (const std::exception&) { // out of memory, or in the child of a fork: the transport's destructor sees to it
    }
}

} // namespace consoomer::detail
