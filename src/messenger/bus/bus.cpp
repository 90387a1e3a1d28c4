#include <consoomer/messenger/bus.hpp>

#include "bus_state.hpp"
#include "dispatching.hpp"
#include "handling_scope.hpp"

#include "messenger/backends/amqp_backend.hpp"
#include "messenger/formats/formats.hpp"
#include "messenger/formats/php_from_json.hpp"
#include "messenger/formats/resending.hpp"
#include <consoomer/detail/protocol/claim_check.hpp>
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <set>
#include <span>

namespace consoomer::messenger {

using namespace detail::messaging;
using detail::in_quotes;

namespace {

void run_chain(std::span<const DispatchMiddleware> chain, DispatchContext& context, const std::function<void()>& last) {
    if (chain.empty()) {
        last();
    } else {
        chain.front()(context, [&] { run_chain(chain.subspan(1), context, last); });
    }
}

/// Every positive delay that the strategy gives within its retries. On the ladder the longest stands for all.
std::vector<std::chrono::milliseconds> retry_delays_of(const TransportInfo& transport) {
    const RetryStrategy& strategy = transport.retry_strategy;
    if (transport.amqp && !strategy.delays.empty()) {
        std::set<std::chrono::milliseconds> listed;
        for (std::size_t count = 0; count < strategy.delays.size(); ++count) {
            listed.insert(strategy.delay_after(count, 0));
        }
        listed.erase(std::chrono::milliseconds{0});
        return {listed.begin(), listed.end()};
    }
    if (!transport.amqp || strategy.max_retries == 0 || strategy.delay.count() == 0) {
        return {};
    }
    const auto delay_at = [&strategy](std::size_t count, int level) {
        return strategy.delay_after(count, static_cast<double>(level) / RetryStrategy::jitter_levels);
    };
    if (transport.amqp->delay.strategy == DelayStrategy::ladder) {
        return {delay_at(strategy.max_retries - 1, RetryStrategy::jitter_levels - 1)};
    }
    constexpr std::size_t most_steps = 250;
    std::set<std::chrono::milliseconds> delays;
    for (int level = 0; level < RetryStrategy::jitter_levels; ++level) {
        const auto last = delay_at(strategy.max_retries - 1, level);
        for (std::size_t count = 0; *delays.insert(delay_at(count, level)).first != last; ++count) {
            if (count == most_steps) {
                throw InvalidArgument{"the retry_strategy of " + in_quotes(transport.name) +
                                      " grows over more than 250 retries, and each distinct delay needs a queue at the "
                                      "broker; set a max_delay, or delay.strategy=ladder"};
            }
        }
    }
    return {delays.begin(), delays.end()};
}

} // namespace

void Declaration::route(std::vector<std::string> transports) const {
    bus_->route(type_, std::move(transports));
}

Declaration Declaration::php_properties(std::vector<php::Property> properties) const {
    bus_->set_php_type(type_, checked_php_type(std::move(properties)));
    return *this;
}

Bus::Bus(Config config, TransportFactory sql) : state_{std::make_shared<BusState>(std::move(config), std::move(sql))} {}

Declaration Bus::declare_type(std::type_index type, std::string_view type_name,
                              const std::vector<std::string>& interfaces, std::shared_ptr<const ErasedCodec> codec) {
    state_->declare(type, type_name, interfaces, std::move(codec));
    return {state_, type};
}

void Bus::add_handler(std::type_index type, Handler handler) {
    state_->add_handler(nullptr, type, std::move(handler));
}

Bus& Bus::use(DispatchMiddleware middleware) {
    state_->use(std::move(middleware));
    return *this;
}

void Bus::dispatch_erased(const ErasedMessage& message, DispatchStamps stamps, EncodedMessage* unsent,
                          OpenDispatch* open) const {
    const DeclaredType declared = state_->declared(*message.type);
    DispatchContext context{declared.name, message, std::move(stamps)};
    const auto last = [&] { dispatch_message(*state_, declared, message, context.stamps_, unsent, open); };
    if (const auto chain = state_->middleware()) {
        run_chain(*chain, context, last);
    } else {
        last();
    }
}

std::shared_ptr<const void> Bus::decode_as(Handler decoder, const Envelope& envelope) const {
    const DeclaredType wanted = state_->declared(*decoder.type);
    const MessageFormat& format = state_->transports().format_that_finds(wanted.name, envelope);
    try {
        if (const std::string held{format.read(envelope).type.text()}; held != wanted.name) {
            throw DecodeError{"the envelope holds a " + in_quotes(held) + ", not a " + in_quotes(wanted.name)};
        }
        return format.decode(envelope, with_codec(std::move(decoder), wanted));
    } catch (const DecodeError&) {
        if (!HandlingScope::is_handling(envelope)) {
            HandlingScope::blame_another();
        }
        throw;
    }
}

void Bus::send(std::string_view transport, const Envelope& envelope, const std::stop_token& stop) {
    send_envelope(*state_, state_->transports().find(transport).name, envelope, stop);
}

std::string Bus::send_back(const Envelope& failed, const std::stop_token& stop) {
    return send_back_to(failed, {}, stop);
}

std::string Bus::send_back_to(const Envelope& failed, std::string_view queue, const std::stop_token& stop) {
    History history = history_of(failed);
    const auto& transports = state_->transports().config().transports;
    const auto source = std::ranges::find(transports, history.original_transport, &TransportConfig::name);
    Envelope fresh = with_fresh_count_signed(failed, source != transports.end() ? source->signing : Signing{});
    if (history.original_transport.empty()) {
        throw InvalidArgument{"the message does not say which transport it failed on; name one to send it to"};
    }
    const detail::Backend* backend = state_->transports().message_sender(history.original_transport);
    const std::vector<std::string> queues = backend != nullptr ? backend->queues() : std::vector<std::string>{};
    const auto has = [&queues](std::string_view name) { return std::ranges::find(queues, name) != queues.end(); };
    AmqpStamp address{.routing_key = first_routing_key(fresh), .mandatory = true};
    if (has(history.original_queue)) {
        address.queue = history.original_queue;
    } else if (has(queue)) {
        address.queue = std::string{queue};
    } else if (!queue.empty()) {
        throw InvalidArgument{in_quotes(history.original_transport) + " has no queue " + in_quotes(queue)};
    } else if (queues.size() == 1) {
        address.queue = queues.front();
    } else if (!history.original_queue.empty()) {
        throw InvalidArgument{"the message failed on queue " + in_quotes(history.original_queue) + ", which " +
                              in_quotes(history.original_transport) +
                              " no longer has; name a queue or a transport to send it to"};
    } else if (!queues.empty()) {
        std::string names;
        for (const std::string& name : queues) {
            names += (names.empty() ? "" : ", ") + in_quotes(name);
        }
        throw InvalidArgument{"the message does not say on which queue of " + in_quotes(history.original_transport) +
                              " it failed; name the queue to send it to, one of " + names};
    }
    if (const detail::BodyOrigin* origin = detail::body_origin_of(failed)) {
        const auto store = state_->transports().claim_check_of(history.original_transport);
        fresh = store && origin->is_in(*store) ? detail::by_reference(failed, fresh) : fresh;
    }
    send(history.original_transport, fresh.with(std::move(address)), stop);
    return std::move(history.original_transport);
}

void Bus::setup(std::string_view transport, const std::stop_token& stop) {
    if (detail::Backend* backend = state_->transports().sender(transport)) {
        backend->setup(stop);
    }
}

void Bus::setup_for_worker(std::string_view transport, const std::stop_token& stop) {
    const TransportInfo info = describe(transport);
    const auto delays = retry_delays_of(info);
    for (const std::string& name : {info.name, info.failure_transport}) {
        if (detail::Backend* backend = name.empty() ? nullptr : state_->transports().sender(name)) {
            backend->setup(stop);
            backend->setup_side_queues(undecodable_suffix, stop);
        }
    }
    if (detail::Backend* backend = state_->transports().sender(transport)) {
        backend->setup_side_queues(suspect_suffix, stop);
        backend->setup_retries(delays, stop);
    }
}

std::vector<std::string> Bus::setup_all(const std::stop_token& stop) {
    std::vector<std::string> done;
    for (const std::string& name : transport_names()) {
        if (state_->transports().has_foreign_scheme(name)) {
            state_->log().warn("transport " + in_quotes(name) + " is not set up, since its scheme is not supported");
        } else {
            setup(name, stop);
            done.push_back(name);
        }
    }
    return done;
}

std::vector<std::string> Bus::transport_names() const {
    std::vector<std::string> names;
    std::ranges::transform(state_->transports().config().transports, std::back_inserter(names), &TransportConfig::name);
    return names;
}

TransportInfo Bus::describe(std::string_view transport) const {
    return state_->transports().describe(transport);
}

std::map<std::string, Metrics> Bus::metrics() const {
    return state_->transports().sender_metrics();
}

InMemoryTransport Bus::in_memory(std::string_view transport) const {
    if (describe(transport).kind != TransportKind::in_memory) {
        throw InvalidArgument{"transport " + in_quotes(transport) + " is not in-memory://"};
    }
    return {state_->transports().memory(), std::string{transport}};
}

TestClock Bus::clock() const {
    return TestClock{state_->transports().memory()};
}

} // namespace consoomer::messenger
