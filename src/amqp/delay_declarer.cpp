#include "delay_declarer.hpp"

namespace consoomer::detail {

namespace {

constexpr std::size_t many_queues = 100;

} // namespace

bool is_delay_queue_name_taken(int reply_code, std::string_view message) {
    return reply_code == 406 && message.find("'x-dead-letter-exchange'") != std::string_view::npos &&
           message.find(".out'", message.find("but current is")) != std::string_view::npos;
}

DelayDeclarer::DelayDeclarer(Context& context, const DelayPlan& plan)
    : context_{&context}, plan_{&plan}, cache_{plan, context.options().delay.max_tracked_queues} {}

bool DelayDeclarer::prepare(Outgoing& message, Clock::time_point now, const Done& done) {
    const DelayRoute& route = *message.delay;
    const std::string name = cache_.queue_name(route);
    if (Declarations steps = cache_.missing(route, name, now); !steps.empty()) {
        declare(route, name, std::move(steps), done);
        return false;
    }
    if (!name.empty()) {
        message.rewrite().headers.set(std::string{route_header::delay_queue}, name);
    }
    return true;
}

void DelayDeclarer::reset() {
    declarer_.reset();
    cache_.clear();
}

void DelayDeclarer::declare(const DelayRoute& route, const std::string& queue_name, Declarations steps,
                            const Done& done) {
    declarer_.emplace(*context_, Direction::publishing, std::move(steps),
                      [this, route, queue_name, done](Declared declared) {
                          declarer_.reset();
                          on_declared(route, queue_name, std::move(declared.failure), done);
                      });
}

void DelayDeclarer::on_declared(const DelayRoute& route, const std::string& queue_name, std::optional<Failure> failure,
                                const Done& done) {
    const Clock::time_point now = Clock::now();
    if (!failure) {
        cache_.declared(route, queue_name, now);
        count_queue(queue_name);
    } else if (is_delay_queue_name_taken(failure->reply_code, failure->message) && !queue_name.empty() &&
               queue_name == route.waiting_queue) {
        const std::string other = plan_->other_name(queue_name);
        declare(route, other, cache_.missing(route, other, now), done);
        return;
    } else if (failure->reply_code == 406) {
        failure->message += ". Delay exchanges and queues cannot be shared with PHP's, or between different values of "
                            "delay.queue_type: set another delay.exchange_name and delay.queue_name_pattern";
    }
    done(failure);
}

void DelayDeclarer::count_queue(const std::string& name) {
    if (!name.empty() && first_queues_.size() < many_queues && first_queues_.insert(name).second &&
        first_queues_.size() == many_queues) {
        context_->log().warn("exchange " + in_quotes(context_->options().topology.exchange) + " has " +
                             std::to_string(many_queues) +
                             " delay queues by now, one for each delay and key, and they are never deleted; "
                             "delay.strategy=ladder takes any delay through a fixed set of queues");
    }
}

} // namespace consoomer::detail
