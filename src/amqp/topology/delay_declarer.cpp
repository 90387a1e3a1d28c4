#include "delay_declarer.hpp"

namespace consoomer::detail {

namespace {

constexpr std::size_t many_queues = 100;

} // namespace

DelayDeclarer::DelayDeclarer(TransportCore& core, const DelayPlan& plan)
    : core_{&core}, plan_{&plan}, cache_{plan, core.options().delay.max_tracked_queues} {}

bool DelayDeclarer::prepare(const DelayRoute& route, Headers& headers, Clock::time_point now, const Done& done) {
    DelayPreparation& preparation =
        preparation_.emplace(*plan_, cache_, route, DelayPreparation::WithoutRights::use_existing, now);
    if (!preparation.steps().empty()) {
        declare(preparation, done);
        return false;
    }
    if (!preparation.queue_name().empty()) {
        headers.set(route.entry_header(), preparation.queue_name());
    }
    const auto sent =
        std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch());
    headers.set(std::string{route_header::due}, std::int64_t{(sent + route.delay).count()});
    return true;
}

void DelayDeclarer::reset() {
    declarer_.reset();
    cache_.clear();
}

void DelayDeclarer::reset(const ErrorValue& loss) {
    cache_.learn_durability(loss.reply_code, loss.message);
    reset();
}

void DelayDeclarer::declare(DelayPreparation& preparation, const Done& done) {
    declarer_.emplace(*core_, Direction::publishing, preparation.steps(),
                      [this, &preparation, done](Declared declared) {
                          declarer_.reset();
                          on_declared(preparation, std::move(declared.failure), done);
                      });
}

void DelayDeclarer::on_declared(DelayPreparation& preparation, std::optional<ErrorValue> failure, const Done& done) {
    const Clock::time_point now = Clock::now();
    if (!failure) {
        preparation.finish(now);
        count_queue(preparation.queue_name());
    } else if (preparation.adapt(failure->reply_code, failure->message, now)) {
        declare(preparation, done);
        return;
    } else if (!preparation.lacking_right().empty() && !failure->retryable) {
        failure->message =
            failure->reply_code == 403
                ? failure->message +
                      "; with delay.strategy=ladder, a delayed send to a single queue needs that permission"
                : preparation.lacking_right() +
                      "; this delay has not been set up, so have an administrator run consoomer setup "
                      "with --delay, or Transport::setup_delays";
        failure->reply_code = 403;
    } else if (failure->reply_code == 406) {
        failure->message += ". Delay exchanges and queues cannot be shared with PHP's, or between different values of "
                            "delay.queue_type: set another delay.exchange_name and delay.queue_name_pattern";
    }
    done(failure);
}

void DelayDeclarer::count_queue(const std::string& name) {
    if (!name.empty() && first_queues_.size() < many_queues && first_queues_.insert(name).second &&
        first_queues_.size() == many_queues) {
        core_->log().warn("exchange " + in_quotes(core_->options().topology.exchange) + " has " +
                          std::to_string(many_queues) +
                          " delay queues by now, one for each delay and key, and only consoomer prune deletes them; "
                          "delay.strategy=ladder takes any delay through a fixed set of queues");
    }
}

} // namespace consoomer::detail
