#include "send_queue.hpp"

#include <algorithm>
#include <random>

namespace consoomer::detail {

namespace {

constexpr std::size_t window_bytes = std::size_t{64} << 20U;
/// Enough to make a write cheap, and little enough to be still in the sending core's cache.
constexpr std::size_t batch_bytes = std::size_t{64} << 10U;
/// About what a message's frames add to its body and headers.
constexpr std::size_t frame_bytes = 128;
/// The bound of the sends that wait for room. Each counts its size, and about what it takes to keep track of it.
constexpr std::size_t most_line_bytes = std::size_t{256} << 20U;
constexpr std::size_t line_entry_bytes = 1024;
/// A default window's worth, about 300 KiB.
constexpr std::size_t most_spares = 1024;

MessageIds random_message_ids() {
    std::random_device entropy;
    std::uniform_int_distribution<std::uint64_t> any;
    return {any(entropy), any(entropy)};
}

} // namespace

SendQueue::SendQueue(TransportCore& core, Task on_admitted)
    : core_{&core}, completions_{core.loop()}, on_admitted_{std::move(on_admitted)} {}

const MessageIds& SendQueue::message_ids() const {
    std::call_once(ids_drawn_, [this] { message_ids_ = random_message_ids(); });
    return *message_ids_;
}

bool SendQueue::has_room(std::size_t size) const {
    return !blocked_ && open_count_ < core_->options().publish.max_unconfirmed &&
           (open_count_ == 0 || open_bytes_ + size <= window_bytes);
}

ErrorValue SendQueue::no_room() const {
    const Options& options = core_->options();
    const std::string cause = blocked_ ? "the broker is blocking publishers (" + *blocked_ + ")"
                                       : std::to_string(open_count_) + " earlier sends are still unconfirmed";
    return ErrorValue::timeout("no room for another send in time (" +
                               setting("write_timeout", options.connection.write_timeout) + "): " + cause +
                               "; the message was not sent")
        .during("sending to exchange " + in_quotes(options.topology.exchange));
}

void SendQueue::require_open() const {
    if (closed_) {
        ErrorValue::closed().raise();
    }
}

/// Numbers it, and adds it to the open sends and to `list`.
void SendQueue::enlist(std::shared_ptr<Publish>&& publish, auto& list) {
    const std::uint64_t id = publish->id = next_id();
    open_.push_back(publish);
    try {
        list.push_back(std::move(publish));
    } catch (...) {
        open_.pop_back();
        throw;
    }
    next_id_.store(id + 1, std::memory_order_relaxed);
}

void SendQueue::await_room(std::unique_lock<std::mutex>& lock, std::size_t size, Clock::time_point deadline,
                           const std::stop_token& stop) {
    const auto may_go_on = [&] { return closed_ || takes(size); };
    if (!may_go_on()) {
        deadline = std::min(deadline, deadline_or_never(core_->options().connection.write_timeout));
        if (!completions_.wait(lock, deadline, stop, may_go_on)) {
            (stop.stop_requested() ? ErrorValue::cancelled() : no_room()).raise();
        }
    }
    require_open();
}

SendQueue::Added SendQueue::add(const std::shared_ptr<Publish>& publish, Clock::time_point deadline,
                                const std::stop_token& stop) {
    publish->thread = this_thread_number();
    std::unique_lock lock{mutex_};
    await_room(lock, publish->message.size, deadline, stop);
    return enter_window(publish);
}

SendQueue::Added SendQueue::add_new(Outgoing&& message, CircuitBreaker::Ticket ticket,
                                    std::shared_ptr<Publish>& watched, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    await_room(lock, message.size, never, stop);
    std::shared_ptr<Publish> publish;
    if (spares_.empty()) {
        publish = std::make_shared<Publish>(std::move(message));
    } else {
        publish = std::move(spares_.back());
        spares_.pop_back();
        std::destroy_at(publish.get());
        std::construct_at(publish.get(), std::move(message));
    }
    publish->thread = this_thread_number();
    publish->ticket = ticket;
    publish->watched = !ready_ || publish->paced;
    publish->reusable = !publish->watched;
    if (publish->watched) {
        watched = publish;
    }
    return enter_window(std::move(publish));
}

SendQueue::Added SendQueue::enter_window(std::shared_ptr<Publish> publish) {
    const std::size_t size = publish->message.size;
    enlist(std::move(publish), fresh_);
    ++open_count_;
    open_bytes_ += size;
    batched_bytes_ += size + frame_bytes;
    const bool fills_batch = batched_bytes_ >= batch_bytes;
    batched_bytes_ = fills_batch ? 0 : batched_bytes_;
    return {.untaken = fresh_.size(),
            .ready = ready_,
            .openings = openings_,
            .fills_batch = fills_batch,
            .unconfirmed = open_count_};
}

std::optional<SendQueue::Added> SendQueue::add_now(const std::shared_ptr<Publish>& publish, IfFull if_full) {
    const std::size_t size = publish->message.size;
    publish->thread = this_thread_number();
    const std::lock_guard lock{mutex_};
    require_open();
    if (takes(size)) {
        return enter_window(publish);
    }
    if (if_full == IfFull::refuse) {
        refused_size_ = size;
        return std::nullopt;
    }
    if (!line_.empty() && line_bytes_ + size + line_entry_bytes > most_line_bytes) {
        ErrorValue::timeout("no room: " + std::to_string(line_.size()) +
                            " sends, which take 256 MiB, are waiting for it already; the message was not sent. Await "
                            "earlier sends before you begin more")
            .during("sending to exchange " + in_quotes(core_->options().topology.exchange))
            .raise();
    }
    publish->since = Clock::now();
    enlist(std::shared_ptr{publish}, line_);
    line_bytes_ += size + line_entry_bytes;
    return Added{.place_in_line = line_.size()};
}

bool SendQueue::would_take(std::size_t size) {
    const std::lock_guard lock{mutex_};
    const bool room = closed_ || takes(size);
    refused_size_ = room ? refused_size_ : size;
    return room;
}

std::uint64_t SendQueue::when_room(Completion completion) {
    const std::lock_guard lock{mutex_};
    require_open();
    return completions_.add([this, size = refused_size_] { return closed_ || takes(size); }, std::move(completion));
}

std::uint64_t SendQueue::when_flushed(Completion completion) {
    const std::lock_guard lock{mutex_};
    require_open();
    return completions_.add([this, end = next_id()] { return open_.empty() || open_.front()->id >= end; },
                            std::move(completion));
}

bool SendQueue::forget(std::uint64_t id) {
    const std::lock_guard lock{mutex_};
    return completions_.remove(id);
}

bool SendQueue::await_outcome(Publish& publish, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    const bool seen_before = std::exchange(publish.seen, true);
    if (!completions_.wait(lock, never, stop, [&] { return publish.done; })) {
        publish.seen = seen_before;
        return false;
    }
    unreported_.remove_watched(publish);
    return true;
}

bool SendQueue::await_channel(Publish& publish, const Added& added, bool& failed, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    const auto opened = [&] { return openings_ != added.openings; };
    const bool ended = completions_.wait(lock, never, stop, [&] { return publish.done || opened(); });
    // What the broker then said is for `flush()` or the confirmation, however late this thread woke.
    failed = publish.done && publish.failure && !opened();
    if (failed) {
        publish.seen = true;
        unreported_.remove_watched(publish);
    }
    return ended;
}

void SendQueue::await_written(const Publish& publish, Clock::time_point deadline, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    completions_.wait(lock, deadline, stop, [&] { return publish.done || publish.stage != Publish::Stage::unwritten; });
}

bool SendQueue::is_done(const Publish& publish) const {
    const std::lock_guard lock{mutex_};
    return publish.done;
}

void SendQueue::unwatch(Publish& publish, bool seen) {
    {
        const std::lock_guard lock{mutex_};
        publish.watched = false;
        publish.seen = publish.seen || seen;
        if (!publish.done || !publish.failure) {
            return;
        }
        unreported_.remove_watched(publish);
        if (publish.seen) {
            return;
        }
        unreported_.add_unwatched(publish);
    }
    report(publish);
}

void SendQueue::report(const Publish& publish) const {
    Envelope envelope = publish.message.envelope;
    if (!envelope.properties().message_id) {
        Properties properties = publish.message.properties();
        const MessageIds::Text id = message_ids().of(publish.id);
        properties.message_id.emplace(id.begin(), id.end());
        envelope = envelope.with_properties(std::move(properties));
    }
    core_->events().send_failed(std::move(envelope), *publish.failure);
}

bool SendQueue::await_all(Clock::time_point deadline, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    const std::uint64_t end = next_id();
    return completions_.wait(lock, deadline, stop, [&] { return open_.empty() || open_.front()->id >= end; });
}

bool SendQueue::await_own(std::uint64_t first_id, Clock::time_point deadline, const std::stop_token& stop) {
    const std::uint64_t thread = this_thread_number();
    std::unique_lock lock{mutex_};
    return completions_.wait(lock, deadline, stop, [&] {
        const auto first =
            std::partition_point(open_.begin(), open_.end(), [&](const auto& send) { return send->id < first_id; });
        return std::none_of(first, open_.end(),
                            [&](const auto& send) { return send->thread == thread && !send->done; });
    });
}

std::optional<ErrorValue> SendQueue::take_own_failures(std::uint64_t first_id) {
    const std::lock_guard lock{mutex_};
    return unreported_.take_own(first_id);
}

std::optional<ErrorValue> SendQueue::take_all_failures() {
    const std::lock_guard lock{mutex_};
    return unreported_.take_all();
}

void SendQueue::close() {
    const std::lock_guard lock{mutex_};
    closed_ = true;
    spares_ = {};
    completions_.complete_due();
}

void SendQueue::add_to(Metrics& metrics) const {
    const std::lock_guard lock{mutex_};
    metrics.sent = next_id() - 1 - line_.size();
    metrics.confirmed = confirmed_;
    metrics.failed = failed_;
    metrics.unconfirmed = open_count_;
    metrics.confirm_time = confirm_time_;
}

void SendQueue::take(Publishes& taken) {
    const std::lock_guard lock{mutex_};
    taken.swap(fresh_);
}

Publishes SendQueue::take_all_open() {
    Publishes all;
    const std::lock_guard lock{mutex_};
    std::copy_if(open_.begin(), open_.end(), std::back_inserter(all), [](const auto& send) { return !send->done; });
    fresh_.clear();
    for (const auto& publish : line_) {
        leave_line(*publish);
    }
    line_.clear();
    return all;
}

void SendQueue::finish(Publishes& finished) {
    const Clock::time_point now = Clock::now();
    {
        const std::lock_guard lock{mutex_};
        for (const auto& publish : finished) {
            if (!publish->failure) {
                ++confirmed_;
                confirm_time_.record(now - publish->since);
                core_->health().message_moved(now);
            } else if (!publish->seen && publish->watched) {
                unreported_.add_watched(publish);
            } else if (!publish->seen) {
                unreported_.add_unwatched(*publish);
                // Under the lock, so that a flush that throws for it finds its log line and its event queued.
                report(*publish);
            }
            if (!publish->reusable && publish->on_done) {
                core_->loop().complete([publish] {
                    std::exchange(publish->on_done, {})(publish->failure ? publish->failure->exception() : nullptr);
                });
            }
            // Last, so that it stays open if any of that throws.
            publish->done = true;
            failed_ += publish->failure ? 1U : 0U;
            --open_count_;
            open_bytes_ -= publish->message.size;
        }
        while (!open_.empty() && open_.front()->done) {
            open_.pop_front();
        }
        if (open_.size() > (2 * (open_count_ + line_.size())) + 64) {
            std::erase_if(open_, [](const auto& publish) { return publish->done; });
        }
        admit_from_line();
        completions_.complete_due();
    }
    for (const auto& publish : finished) {
        if (!publish->failure) { // a confirmation that is kept need not keep the message
            publish->drop_content();
        }
    }
    keep_for_reuse(finished);
    finished.clear();
}

void SendQueue::keep_for_reuse(Publishes& finished) {
    const std::lock_guard lock{mutex_};
    if (closed_) {
        return;
    }
    for (auto& publish : finished) {
        // One that was confirmed out of order is still in `open_`.
        if (publish->reusable && !publish->failure && publish.use_count() == 1 && spares_.size() < most_spares) {
            spares_.push_back(std::move(publish));
        }
    }
}

/// It counts against the window from now on.
void SendQueue::leave_line(const Publish& publish) noexcept {
    line_bytes_ -= publish.message.size + line_entry_bytes;
    ++open_count_;
    open_bytes_ += publish.message.size;
}

void SendQueue::admit_from_line() {
    const std::size_t before = line_.size();
    for (; !line_.empty() && has_room(line_.front()->message.size); line_.pop_front()) {
        fresh_.push_back(line_.front());
        leave_line(*line_.front());
    }
    if (line_.size() != before) {
        core_->loop().defer(on_admitted_);
    }
}

Publishes SendQueue::take_from_line(Clock::time_point cutoff, bool seek_withdrawn) {
    Publishes taken;
    const std::lock_guard lock{mutex_};
    for (const auto& publish : line_) {
        if (publish->stage == Publish::Stage::withdrawn) {
            publish->failure = std::make_unique<ErrorValue>(ErrorValue::cancelled());
        } else if (publish->since <= cutoff) {
            publish->failure = std::make_unique<ErrorValue>(
                cutoff == never ? ErrorValue::closed().during("the message was not sent") : no_room());
        } else if (seek_withdrawn) {
            continue;
        } else {
            break;
        }
        taken.push_back(publish);
    }
    for (const auto& publish : taken) {
        leave_line(*publish);
    }
    if (seek_withdrawn) {
        std::erase_if(line_, [](const auto& publish) { return publish->failure != nullptr; });
    } else {
        line_.erase(line_.begin(), line_.begin() + std::ssize(taken));
    }
    return taken;
}

std::optional<Clock::time_point> SendQueue::line_since() const {
    const std::lock_guard lock{mutex_};
    return line_.empty() ? std::nullopt : std::optional{line_.front()->since};
}

void SendQueue::complete_due() {
    const std::lock_guard lock{mutex_};
    completions_.complete_due();
}

void SendQueue::set_ready(bool ready) {
    const std::lock_guard lock{mutex_};
    ready_ = ready;
    openings_ += ready ? 1U : 0U;
    completions_.complete_due();
}

void SendQueue::set_blocked(const std::optional<std::string>& reason) {
    const std::lock_guard lock{mutex_};
    blocked_ = reason;
    admit_from_line();
    completions_.complete_due();
}

} // namespace consoomer::detail
