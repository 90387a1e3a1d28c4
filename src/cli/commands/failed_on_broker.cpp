#include "failed_on_broker.hpp"

#include "browsing.hpp"
#include "cli/terminal/console.hpp"
#include "cli/terminal/text.hpp"
#include "failed_resend.hpp"
#include "failed_views.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace consoomer::cli {
namespace {

using messenger::DeadLetter;
using messenger::DeadLetterQueue;
using messenger::DeadLetterResult;

/// One run of the command.
class FailedOnBroker {
public:
    FailedOnBroker(Resolver& resolver, Target target, const FailedArguments& arguments, std::stop_token stop)
        : resolver_{&resolver}, target_{std::move(target)}, arguments_{&arguments}, stop_{std::move(stop)},
          name_{fmt::format("{}", fmt::join(required_queue_names(*target_.amqp()), ", "))},
          selection_{letter_selection(arguments.filter)}, queue_{*target_.amqp(), queue_options()} {
        if (!arguments.ids.empty()) {
            selection_.ids = arguments.ids;
        }
        selection_.all = takes_all();
    }

    ExitStatus run() {
        using enum FailedArguments::Action;
        const Resend elsewhere = arguments_->to ? resend_for(*resolver_, target_, *arguments_, stop_) : nullptr;
        size_ = ready_messages(queue_, arguments_->target, stop_);
        has_nothing_ = size_ == 0 && arguments_->target.is_side_queue();
        point_to_parked();
        DeadLetterResult result{.missing_ids = arguments_->ids};
        if (arguments_->action == list || arguments_->action == show) {
            view(result);
        } else if (!has_nothing_) {
            result = arguments_->action == retry ? send_back(elsewhere) : delete_selected();
        }
        if (!result.missing_ids.empty()) {
            note(fmt::format("{} has no {}message with id {}; a retry gives a new id, so list them again", name_,
                             arguments_->filter.is_set() ? "such " : "", fmt::join(result.missing_ids, ", ")));
        } else if (result.selected == 0) {
            note(size_ == 0 ? name_ + " is empty" : fmt::format("none of the {} in {} matches", size_, name_));
        }
        return result.missing_ids.empty() && result.declined == 0 ? ExitStatus::done : ExitStatus::failed;
    }

private:
    [[nodiscard]] bool takes_all() const { return arguments_->ids.empty() && !arguments_->filter.is_set(); }

    messenger::DeadLetterOptions queue_options() {
        using enum FailedArguments::Action;
        const bool draining = takes_all() && (arguments_->action == retry || arguments_->action == remove);
        const RateLimit rate = arguments_->rate.value_or(RateLimit{});
        return {.force = may_force_look(*target_.amqp(), arguments_->browse, draining, stop_),
                .rate = {rate.count, rate.period},
                .progress = [this](std::size_t read) { progress_ ? progress_->update(read) : void(); },
                .declined = [this](const DeadLetter& letter, const Error& error) { remarks_.add(letter.id, error); }};
    }

    /// A worker's own DSN selects the messages that wait for it, which is seldom what is meant.
    void point_to_parked() {
        if (!target_.transport.empty() || arguments_->target.is_side_queue()) {
            return;
        }
        const Options parked = queues_beside(*target_.amqp(), ".failed");
        try {
            const QueueStats first =
                QuickClosingTransport{with_only_queue(parked, queue_names(parked).front())}.queue_stats(stop_).front();
            if (first.messages > 0) {
                note(fmt::format("this is the queue {} itself; add --parked for the {} in {}", name_,
                                 counted(first.messages, "failed message"), first.name));
            }
        } catch (const BrokerError&) {     // there is none, or it is not this user's
        } catch (const InvalidArgument&) { // its name would be too long
        }
    }

    template <class Scan>
    auto with_progress(const Scan& scan) {
        progress_.emplace("read", size_);
        auto result = scan();
        progress_.reset();
        return result;
    }

    void view(DeadLetterResult& result) {
        const EntrySource source = [&](std::size_t limit, const EntryVisitor& visit) {
            const auto as_entry = [&visit](const DeadLetter& letter) {
                visit({.id = letter.id,
                       .envelope = letter.envelope,
                       .history = letter.history,
                       .created_at = letter.time});
            };
            selection_.limit = limit;
            result = has_nothing_ ? result : queue_.for_each(selection_, as_entry, stop_);
        };
        if (arguments_->action == FailedArguments::Action::show) {
            show_entries(source, arguments_->json, stop_);
        } else if (!arguments_->group) {
            list_entries(source, takes_all() ? std::optional{size_} : std::nullopt, *arguments_, stop_);
        } else {
            const auto group = [&] {
                return has_nothing_ ? messenger::FailureGroups{} : queue_.group(selection_, stop_);
            };
            messenger::FailureGroups groups = with_progress(group);
            result = {.selected = groups.groups.size()};
            list_groups(std::move(groups), *arguments_, stop_);
        }
    }

    /// Later steps then take no more than the user was told of.
    std::size_t count_selected() {
        const auto look = [this] { return queue_.for_each(selection_, [](const DeadLetter&) {}, stop_).selected; };
        const std::size_t count = takes_all() ? size_ : with_progress(look);
        if (!selection_.ids) {
            selection_.limit = count;
        }
        return count;
    }

    DeadLetterResult delete_selected() {
        if (const std::size_t count = arguments_->yes ? 0 : count_selected(); count > 0) {
            ask_permission_to(
                fmt::format("delete {} from {} at {}", counted(count, "message"), name_, place_of(*target_.amqp())),
                stop_);
        } else if (!arguments_->yes) {
            return {.missing_ids = arguments_->ids};
        }
        DeadLetterResult result = with_progress([this] { return queue_.remove(selection_, stop_); });
        note("deleted " + counted(result.removed, "message"));
        return result;
    }

    DeadLetterResult send_back(const Resend& elsewhere) {
        if (size_ > retry_flood && !selection_.ids && !arguments_->yes && can_ask()) {
            if (const std::size_t count = count_selected(); count > retry_flood) {
                ask_permission_to(fmt::format("send {} back from {}", counted(count, "message"), name_), stop_);
            }
        }
        std::size_t sent = 0;
        const auto send = [&](const DeadLetter& letter) -> DeadLetterQueue::AwaitSend {
            return [&sent, await = begin_send(letter, elsewhere)] {
                if (await) {
                    await();
                }
                ++sent;
            };
        };
        DeadLetterResult result;
        try {
            result = with_progress([&] { return queue_.transfer(selection_, send, stop_); });
        } catch (const UnsafeToBrowse&) {
            throw;
        } catch (const Error& error) {
            throw CommandError{fmt::format("stopped after {}; the rest are still in {}, so run it again: {}", sent,
                                           name_, with_next_step(error))};
        }
        note("retried " + counted(result.removed, "message"));
        note_declined(result.declined);
        return result;
    }

    /// Only a config knows whether a transport is on another server.
    DeadLetterQueue::AwaitSend begin_send(const DeadLetter& letter, const Resend& elsewhere) {
        if (elsewhere) {
            elsewhere(letter.envelope);
            return {};
        }
        const bool names_its_queue = !messenger::history_of(letter.envelope).original_queue.empty();
        const std::string queue =
            names_its_queue ? letter.history.original_queue : arguments_->queue.value_or(letter.history.original_queue);
        messenger::Bus* bus = resolver_->bus();
        const std::string& transport = letter.history.original_transport;
        if (bus == nullptr || !is_among(transport, bus->transport_names())) {
            return queue_.send_back_to(letter, queue, stop_);
        }
        const std::optional<Options> origin = bus->describe(transport).amqp;
        const bool is_its_queue = origin && is_among(queue, queue_names(*origin));
        bus->send_back_to(letter.envelope, is_its_queue ? queue : arguments_->queue.value_or(""), stop_);
        return {};
    }

    static bool is_among(const std::string& name, const std::vector<std::string>& names) {
        return std::ranges::find(names, name) != names.end();
    }

    Resolver* resolver_;
    Target target_;
    const FailedArguments* arguments_;
    std::stop_token stop_;
    std::string name_;
    messenger::DeadLetterSelection selection_;
    std::optional<Progress> progress_;
    DeclineRemarks remarks_;
    DeadLetterQueue queue_;
    std::size_t size_ = 0;
    /// The queue may not exist.
    bool has_nothing_ = false;
};

} // namespace

ExitStatus run_failed_on_broker(Resolver& resolver, const Target& target, const FailedArguments& arguments,
                                const std::stop_token& stop) {
    if (arguments.claimed) {
        throw UsageError{"--claimed is for SQL queues; RabbitMQ gives back what a dead worker held by itself"};
    }
    return FailedOnBroker{resolver, without_unused_queues(target, stop), arguments, stop}.run();
}

} // namespace consoomer::cli
