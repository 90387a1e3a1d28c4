#include <consoomer/queue_browser.hpp>

#include "amqp/consume/browse_channel.hpp"
#include "amqp/topology/admin.hpp"
#include "amqp/topology/queue_probe.hpp"
#include "transport_access.hpp"
#include "transport_state.hpp"

#include <consoomer/detail/publish/verbatim_copy.hpp>
#include <consoomer/detail/topology/delivery_limit.hpp>

#include <algorithm>
#include <map>

namespace consoomer {

using detail::BrowseChannel;

namespace {

constexpr std::size_t largest_page = 500;
/// RabbitMQ 3 gives back the messages of no more than 32 consumers in order. One more is started to push acks out.
constexpr std::size_t consumers_per_channel = 31;
/// The broker searches all that a channel holds for each single ack.
constexpr std::size_t held_beside_acks = 2000;
/// Well within the 2047 that RabbitMQ allows by default.
constexpr std::size_t many_channels = 1000;
/// A channel holds acks back while a quorum queue has 32 to commit, and drops them when it closes.
constexpr std::size_t acks_never_held_back = 8;

} // namespace

/// A requeue changes a quorum queue's order, and closing a channel does not. So messages are given back only that way.
class QueueBrowser::Impl {
public:
    Impl(Transport& transport, std::string queue, const BrowseOptions& options, const std::stop_token& stop)
        : transport_{&transport}, core_{detail::TransportAccess::state(transport)->core.get()},
          queue_{std::move(queue)}, largest_page_{options.page_size} {
        if (largest_page_ == 0 || largest_page_ > largest_page) {
            throw InvalidArgument{"page_size must be from 1 to 500"};
        }
        detail::check_name("the queue name", queue_);
        size_ = ready(stop);
        if (size_ == 0) {
            return;
        }
        has_other_consumers_ = stats(stop).consumers > 0;
        add_channel();
        const detail::QueueSettings settings = detail::probe_queue(*core_, queue_, stop);
        is_classic_ = settings.type == QueueType::classic;
        if (settings.auto_delete) {
            refuse("it is auto-delete, so the broker would delete it with its messages once it has been read");
        }
        if (settings.type == QueueType::stream) {
            refuse("it is a stream; consume it from stream_offset=first, which leaves its messages");
        }
        const std::string risk = options.force ? "" : risk_of_looking(settings, stop);
        if (!risk.empty() && !options.draining) {
            refuse(risk, true);
        }
        renews_what_it_leaves_ = !risk.empty();
        page_ = renews_what_it_leaves_ ? 1 : std::min<std::size_t>(largest_page_, 16);
    }

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] const detail::Log& log() const { return core_->log(); }

    std::vector<Envelope> next(std::size_t most, const std::stop_token& stop) {
        if (most == 0 || closed_) {
            throw InvalidArgument{"next() needs a browser that is not closed, and a count of at least 1"};
        }
        settle(stop);
        if (fetched_.empty()) {
            fetch(most, stop);
        }
        return hand_out(most);
    }

    void remove(const Envelope& envelope) {
        const detail::Delivery* delivery = detail::EnvelopeAccess::delivery(envelope);
        const auto found = std::ranges::find(
            batch_, delivery, [](const HandedOut& each) { return detail::EnvelopeAccess::delivery(each.envelope); });
        if (found == batch_.end()) {
            throw InvalidArgument{"only a message of the browser's latest next() can be removed"};
        }
        found->removed = true;
    }

    void close(const std::stop_token& stop) {
        if (std::exchange(closed_, true) || channels_.empty()) {
            return;
        }
        try {
            settle(stop);
            cancel_consumer(stop);
            while (renews_what_it_leaves_ && !hand_out(largest_page).empty()) {
                settle(stop);
            }
            while (!is_classic_ && !renews_what_it_leaves_ && last_was_redelivered_ && holds_any() && !at_end()) {
                fetched_.clear();
                fetch(largest_page, stop);
            }
            push_out_acks(stop);
            give_back(stop);
        } catch (...) {
            channels_.clear();
            throw;
        }
    }

private:
    struct HandedOut {
        Envelope envelope;
        bool removed = false;
    };

    [[noreturn]] void refuse(const std::string& reason, bool can_force = false) const {
        throw UnsafeToBrowse{"queue " + detail::in_quotes(queue_) + " was not read: " + reason, can_force};
    }

    /// Empty if there is none.
    std::string risk_of_looking(const detail::QueueSettings& settings, const std::stop_token& stop) {
        const std::string harm = ": each look would count as a delivery, and the broker drops or dead-letters a "
                                 "message that passes the limit";
        if (!settings.type) {
            return "this user lacks the right to configure it, which is needed to find out whether it has a delivery "
                   "limit" +
                   harm;
        }
        if (is_classic_) {
            return {};
        }
        const int version = channels_.front()->broker_major_version(stop);
        if (!settings.delivery_limit) {
            return (version < 4 ? "it is a quorum queue, to which a policy may give a delivery limit"
                                : "it is a quorum queue, with a delivery limit of 20 unless a policy sets another") +
                   harm;
        }
        return detail::bears_looks(*settings.delivery_limit, version)
                   ? ""
                   : "it is a quorum queue with a delivery limit of " + std::to_string(*settings.delivery_limit) + harm;
    }

    QueueStats stats(const std::stop_token& stop) {
        return detail::admin::declare(*core_, {detail::queue_lookup(queue_)}, stop);
    }

    /// A quorum queue that is too busy to answer in time is reported as empty.
    std::size_t ready(const std::stop_token& stop) {
        std::size_t count = 0;
        for (int attempt = 0; attempt < 3 && count == 0; ++attempt) {
            count = stats(stop).messages;
        }
        return count;
    }

    [[nodiscard]] bool at_end() const { return ran_dry_ || received_ >= size_; }
    [[nodiscard]] bool holds_any() const {
        return std::ranges::any_of(channels_, [](const auto& channel) { return channel->held() > 0; });
    }

    void add_channel() { channels_.push_back(std::make_unique<BrowseChannel>(*core_, queue_, channels_.size())); }

    [[nodiscard]] bool needs_new_channel() const {
        const BrowseChannel& channel = *channels_.back();
        const bool slows_acks = channel.ack_frames() > acks_never_held_back && channel.held() >= held_beside_acks;
        return channel.consumers_started() >= consumers_per_channel || (slows_acks && channels_.size() < many_channels);
    }

    void fetch(std::size_t most, const std::stop_token& stop) {
        if (!at_end() && needs_new_channel()) {
            push_out_acks(stop);
            if (channels_.back()->held() == 0) {
                channels_.back()->close(stop);
                channels_.pop_back();
            }
            add_channel();
        }
        if (at_end()) {
            return;
        }
        // Once messages are held, reading ahead marks no more as redelivered than a look does, and saves channels.
        const std::size_t wanted = channels_.size() > 1 ? largest_page : most;
        const std::size_t count = std::min({page_, wanted, size_ - received_});
        channels_.back()->consume(count, stop);
        await_page(count, stop);
        cancel_consumer(stop);
        ran_dry_ = fetched_.empty();

        std::size_t bytes = 1;
        for (const detail::Fetched& message : fetched_) {
            bytes += message.size;
        }
        page_ = std::clamp<std::size_t>(detail::browse_memory * fetched_.size() / bytes, 1,
                                        std::min(largest_page_, 4 * page_));
    }

    /// Others may have taken some, so a silence ends the page.
    void await_page(std::size_t count, const std::stop_token& stop) {
        constexpr Duration silence = std::chrono::milliseconds{500};
        const Duration limit = core_->options().connection.rpc_timeout;
        const Clock::time_point deadline = detail::deadline_or_never(limit);
        for (std::size_t before = 0, times_empty = 0; times_empty < 3;) {
            const std::size_t here = channels_.back()->await(count, silence, stop);
            if (here >= count || (here > 0 && here == before)) {
                return;
            }
            before = here;
            times_empty = here == 0 && ready(stop) == 0 ? times_empty + 1 : 0;
            if (here == 0 && Clock::now() >= deadline) {
                throw Timeout{"queue " + detail::in_quotes(queue_) + " delivered nothing within " +
                              detail::setting("rpc_timeout", limit) +
                              "; if it has a single active consumer, stop its other consumers"};
            }
        }
    }

    void cancel_consumer(const std::stop_token& stop) {
        const std::size_t before = fetched_.size();
        channels_.back()->cancel(stop);
        channels_.back()->collect(fetched_);
        if (fetched_.size() > before) {
            received_ += fetched_.size() - before;
            last_was_redelivered_ = fetched_.back().delivery->stamp.redelivered;
        }
    }

    /// Starting and cancelling a consumer each wait for the queue's commits. It may bring one more message.
    void push_out_acks(const std::stop_token& stop) {
        if (!is_classic_ && channels_.back()->ack_frames() > acks_never_held_back) {
            channels_.back()->consume(1, stop);
            cancel_consumer(stop);
        }
    }

    std::vector<Envelope> hand_out(std::size_t most) {
        std::vector<Envelope> envelopes;
        for (std::size_t bytes = 0;
             !fetched_.empty() && envelopes.size() < most && bytes < detail::browse_memory / 2 && handed_out_ < size_;
             fetched_.pop_front(), ++handed_out_) {
            detail::Fetched& message = fetched_.front();
            if (message.body_file) {
                message.content->body = message.body_file->load();
            }
            bytes += message.size;
            envelopes.push_back(detail::EnvelopeAccess::received(message.content, message.delivery));
            batch_.push_back({envelopes.back()});
        }
        return envelopes;
    }

    void settle(const std::stop_token& stop) {
        if (renews_what_it_leaves_) {
            renew_the_rest(stop);
        }
        std::map<std::uint64_t, std::vector<std::uint64_t>> tags;
        for (const HandedOut& message : batch_) {
            if (const auto* stamp = message.envelope.stamp<ReceivedStamp>(); message.removed) {
                tags[stamp->generation].push_back(stamp->delivery_tag);
            }
        }
        batch_.clear();
        for (const auto& [channel, of_channel] : tags) {
            channels_.at(channel)->ack(of_channel);
        }
    }

    /// Giving them back would count toward the delivery limit, so a run that is repeated would destroy them.
    void renew_the_rest(const std::stop_token& stop) {
        std::vector<std::pair<HandedOut*, Confirmation>> copies;
        try {
            for (HandedOut& message : batch_) {
                if (!message.removed) {
                    const Envelope copy = detail::verbatim_copy(message.envelope, detail::first_route(message.envelope),
                                                                core_->options().connection.user);
                    copies.emplace_back(&message, transport_->send_async(
                                                      copy.with(AmqpStamp{.mandatory = true, .queue = queue_}), stop));
                }
            }
        } catch (const Error& error) {
            warn_of_delivery_count(error);
        }
        for (const auto& [message, confirmation] : copies) {
            try {
                confirmation.wait(stop);
                message->removed = true;
            } catch (const Error& error) {
                warn_of_delivery_count(error);
            }
        }
    }

    void warn_of_delivery_count(const Error& error) {
        if (!std::exchange(warned_, true)) {
            log().warn("messages go back to queue " + detail::in_quotes(queue_) +
                       " with one more delivery counted, since they could not be sent to its end: " + error.what());
        }
    }

    /// A classic queue sorts what it gets back, which is quickest from the end. A quorum queue appends it, a moment
    /// after the channel has closed.
    void give_back(const std::stop_token& stop) {
        if (is_classic_) {
            std::ranges::reverse(channels_);
        }
        // What others consume may never show in the count, and has no order to keep.
        Duration patience = has_other_consumers_ ? std::chrono::milliseconds{200} : std::chrono::seconds{20};
        for (const auto& channel : channels_) {
            const std::size_t expected = channel->held() > 0 ? ready(stop) + channel->held() : 0;
            channel->close(stop);
            const Clock::time_point deadline = detail::deadline_after(patience);
            while (expected > 0 && patience > Duration::zero() && stats(stop).messages < expected) {
                patience = Clock::now() < deadline ? patience : Duration::zero();
                detail::sleep_unless_stopped(std::chrono::milliseconds{5}, stop);
            }
        }
        channels_.clear();
    }

    Transport* transport_;
    detail::TransportCore* core_;
    std::string queue_;
    std::size_t largest_page_;
    std::size_t page_ = 1;
    std::size_t size_ = 0;
    std::size_t received_ = 0;
    std::size_t handed_out_ = 0;
    bool is_classic_ = false;
    bool has_other_consumers_ = false;
    bool renews_what_it_leaves_ = false;
    bool last_was_redelivered_ = false;
    bool ran_dry_ = false;
    bool warned_ = false;
    bool closed_ = false;
    /// In the order of the messages that they hold. The last one fetches.
    std::vector<std::unique_ptr<BrowseChannel>> channels_;
    std::deque<detail::Fetched> fetched_;
    std::vector<HandedOut> batch_;
};

QueueBrowser::QueueBrowser(Transport& transport, std::string queue, const BrowseOptions& options,
                           const std::stop_token& stop)
    : impl_{std::make_unique<Impl>(transport, std::move(queue), options, stop)} {}

QueueBrowser::~QueueBrowser() {
    try {
        impl_->close({});
    } catch (const std::exception&) {
        if (std::uncaught_exceptions() == 0) { // otherwise the caller is being told the cause
            impl_->log().current_exception("while a queue browser was being destroyed");
        }
    }
}

std::size_t QueueBrowser::size() const noexcept {
    return impl_->size();
}

std::vector<Envelope> QueueBrowser::next(std::size_t most, const std::stop_token& stop) {
    return impl_->next(most, stop);
}

void QueueBrowser::remove(const Envelope& envelope) {
    impl_->remove(envelope);
}

void QueueBrowser::close(const std::stop_token& stop) {
    impl_->close(stop);
}

} // namespace consoomer
