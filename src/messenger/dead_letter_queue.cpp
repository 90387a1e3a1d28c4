#include <consoomer/messenger/dead_letters.hpp>

#include "amqp/consume/browsed_delivery.hpp"
#include "common/confirm_grace.hpp"
#include "common/pacer.hpp"
#include "common/utc_time.hpp"
#include "messenger/formats/failure_search.hpp"

#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/detail/publish/verbatim_copy.hpp>
#include <consoomer/dsn.hpp>

#include <limits>
#include <set>

namespace consoomer::messenger {

namespace {

constexpr std::size_t most_letters_at_once = 500;

std::uint64_t hash_with(std::uint64_t seed, std::string_view text) {
    constexpr std::uint64_t odd = 0x9E3779B97F4A7C15;
    return ((seed ^ (seed >> 29U)) + std::hash<std::string_view>{}(text)) * odd;
}

std::uint64_t hash_of(const Field& field);

/// A sum, since a quorum queue sorts the headers when it adds its count.
std::uint64_t hash_of(const Table& table) {
    std::uint64_t sum = 0;
    for (const auto& [name, value] : table) {
        sum += detail::is_per_delivery(name) ? 0 : hash_with(hash_of(value), name);
    }
    return sum;
}

std::uint64_t hash_of(const Field& field) {
    return std::visit(
        []<class T>(const T& value) -> std::uint64_t {
            if constexpr (std::is_arithmetic_v<T>) {
                return std::hash<T>{}(value);
            } else if constexpr (std::same_as<T, std::string>) {
                return hash_with(0, value);
            } else if constexpr (std::same_as<T, Bytes>) {
                return hash_with(0, value.data);
            } else if constexpr (std::same_as<T, Timestamp>) {
                return value.seconds;
            } else if constexpr (std::same_as<T, Decimal>) {
                return value.value;
            } else if constexpr (std::same_as<T, Table>) {
                return hash_of(value);
            } else if constexpr (std::same_as<T, Array>) {
                std::uint64_t hash = 0;
                for (const Field& element : value) {
                    hash = hash_with(hash + hash_of(element), {});
                }
                return hash;
            } else {
                return 0;
            }
        },
        field.value());
}

/// Fourteen digits: exact in any language's JSON, and unlikely to be shared among millions.
std::int64_t id_of(const Envelope& envelope) {
    constexpr std::uint64_t lowest = 10'000'000'000'000;
    const Properties& properties = envelope.properties();
    std::uint64_t hash = hash_of(envelope.headers()) + properties.timestamp.value_or(Timestamp{}).seconds;
    hash = hash_with(hash_with(hash, envelope.body()), envelope.stamp<ReceivedStamp>()->routing_key);
    for (const auto* text : {&properties.message_id, &properties.correlation_id, &properties.type}) {
        hash = hash_with(hash, text->value_or(""));
    }
    return static_cast<std::int64_t>(lowest + hash % (9 * lowest));
}

/// PHP writes its own time zone.
std::optional<std::chrono::sys_seconds> parse_rfc3339(std::string_view text) {
    constexpr std::size_t length_of_time = 19;
    const auto time = detail::parse_utc(text);
    const std::size_t sign = text.find_first_of("+-", length_of_time);
    if (!time || sign == std::string_view::npos || text.size() != sign + 6) {
        return time;
    }
    const auto number = [&](std::size_t at) { return detail::dsn::to_number<int>(text.substr(at, 2)).value_or(0); };
    const std::chrono::minutes offset{60 * number(sign + 1) + number(sign + 4)};
    return text[sign] == '+' ? *time - offset : *time + offset;
}

const detail::BrowsedDelivery& browsed(const Envelope& envelope) {
    // NOLINTNEXTLINE(*-static-cast-downcast): a browser makes no other
    return *static_cast<const detail::BrowsedDelivery*>(detail::EnvelopeAccess::delivery(envelope));
}

/// For a message whose headers name no queue.
std::string implied_origin(const DeadLetter& letter) {
    const detail::BrowsedDelivery& delivery = browsed(letter.envelope);
    const std::string& here = delivery.stamp.queue;
    if (!letter.history.original_transport.empty()) { // Symfony parks a message under the name of its queue
        return delivery.last_routing_key != here ? delivery.last_routing_key : "";
    }
    for (const std::string_view suffix : {".failed.undecodable", ".failed"}) {
        if (here.ends_with(suffix)) {
            return here.substr(0, here.size() - suffix.size());
        }
    }
    return {};
}

/// A dead-letter exchange replaces the route with which the message had come.
void restore_first_route(const Envelope& envelope) {
    const std::optional<Death> death = death_of(envelope.headers());
    if (death && !browsed(envelope).has_first_route) {
        ReceivedStamp& stamp = detail::EnvelopeAccess::delivery(envelope)->stamp;
        stamp.exchange = death->exchange;
        stamp.routing_key = death->routing_key;
    }
}

DeadLetter letter_of(const Envelope& envelope) {
    constexpr std::uint64_t last_second_of_2200 = 7'289'654'399;
    DeadLetter letter{.id = id_of(envelope), .envelope = envelope, .history = history_of(envelope)};
    History& history = letter.history;
    if (history.original_queue.empty()) {
        history.original_queue = implied_origin(letter);
    }
    if (history.type.empty()) { // as a worker of the plain format sees it
        history.type = envelope.stamp<ReceivedStamp>()->routing_key;
    }
    letter.time = parse_rfc3339(history.failed_at);
    if (const auto& sent = envelope.properties().timestamp;
        !letter.time && sent && sent->seconds <= last_second_of_2200) {
        letter.time = std::chrono::sys_seconds{std::chrono::seconds{static_cast<std::int64_t>(sent->seconds)}};
    }
    return letter;
}

/// Applies a selection to messages as they come.
class Selector {
public:
    explicit Selector(const DeadLetterSelection& selection)
        : selection_{&selection}, left_{selection.limit.value_or(std::numeric_limits<std::size_t>::max())} {
        if (selection.ids) {
            ids_.insert(selection.ids->begin(), selection.ids->end());
            left_ = std::min(left_, ids_.size());
        }
    }

    [[nodiscard]] bool takes_all() const {
        const DeadLetterSelection& by = *selection_;
        return !by.ids && !by.type && !by.error && !by.message_id && !by.before && !by.since;
    }
    [[nodiscard]] bool is_done() const { return left_ == 0; }
    [[nodiscard]] std::size_t worth_reading(std::size_t most) const {
        return takes_all() ? std::min(most, left_) : most;
    }
    [[nodiscard]] std::vector<std::int64_t> missing_ids() const {
        return is_done() ? std::vector<std::int64_t>{} : std::vector<std::int64_t>{ids_.begin(), ids_.end()};
    }

    bool take(const DeadLetter& letter) {
        const DeadLetterSelection& by = *selection_;
        const bool selected = left_ > 0 && (!by.type || letter.history.type == *by.type) &&
                              (!by.error || detail::messaging::error_contains(letter.history, *by.error)) &&
                              (!by.message_id || letter.envelope.properties().message_id == by.message_id) &&
                              (!by.before || (letter.time && *letter.time < *by.before)) &&
                              (!by.since || (letter.time && *letter.time >= *by.since)) &&
                              (!by.ids || ids_.erase(letter.id) > 0);
        left_ -= selected ? 1 : 0;
        return selected;
    }

private:
    const DeadLetterSelection* selection_;
    std::size_t left_;
    std::set<std::int64_t> ids_;
};

struct ScanPlan {
    bool removes = false;
    std::size_t batch_size = most_letters_at_once;
    std::size_t page_size = most_letters_at_once;
};

using BatchAction = std::function<void(const std::vector<DeadLetter>&, QueueBrowser&, DeadLetterResult&)>;

DeadLetterResult scan(Transport& transport, const DeadLetterOptions& options, const DeadLetterSelection& selection,
                      const ScanPlan& plan, const BatchAction& act, const std::stop_token& stop) {
    Selector selector{selection};
    DeadLetterResult result;
    std::size_t read = 0;
    for (const QueueOptions& queue : detail::queues_of(transport.options().topology)) {
        if (selector.is_done()) {
            break;
        }
        const bool draining = plan.removes && selector.takes_all();
        QueueBrowser browser{transport, queue.name, {options.force, draining, plan.page_size}, stop};
        while (!selector.is_done()) {
            const std::vector<Envelope> batch = browser.next(selector.worth_reading(plan.batch_size), stop);
            if (batch.empty()) {
                break;
            }
            std::vector<DeadLetter> selected;
            for (const Envelope& envelope : batch) {
                restore_first_route(envelope);
                if (DeadLetter letter = letter_of(envelope); selector.take(letter)) {
                    selected.push_back(std::move(letter));
                }
            }
            result.selected += selected.size();
            act(selected, browser, result);
            read += batch.size();
            if (options.progress) {
                options.progress(read);
            }
        }
        browser.close();
    }
    result.missing_ids = selector.missing_ids();
    return result;
}

/// Sends a batch, and removes each message whose send is confirmed, also when another has failed.
void transfer_batch(const std::vector<DeadLetter>& letters, const DeadLetterQueue::Send& send,
                    const DeadLetterOptions& options, QueueBrowser& browser, DeadLetterResult& result) {
    std::exception_ptr failure;
    const auto attempt = [&](const DeadLetter& letter, const std::function<void()>& step) {
        const auto decline = [&](const Error& error) {
            ++result.declined;
            if (options.declined) {
                options.declined(letter, error);
            }
        };
        try {
            step();
        } catch (const InvalidArgument& error) {
            decline(error);
        } catch (const Unroutable& error) {
            decline(error);
        } catch (...) {
            failure = failure ? failure : std::current_exception();
        }
    };
    std::vector<std::pair<const DeadLetter*, DeadLetterQueue::AwaitSend>> begun;
    for (auto letter = letters.begin(); letter != letters.end() && !failure; ++letter) {
        attempt(*letter, [&] { begun.emplace_back(&*letter, send(*letter)); });
    }
    for (const auto& sent : begun) {
        attempt(*sent.first, [&] {
            if (sent.second) {
                sent.second();
            }
            browser.remove(sent.first->envelope);
            ++result.removed;
        });
    }
    if (failure) {
        std::rethrow_exception(failure);
    }
}

Options for_dead_letters(Options options) {
    if (detail::queues_of(options.topology).empty()) {
        throw InvalidArgument{"a dead-letter queue needs a queue; set the option queue or queues"};
    }
    options.topology.auto_setup = options.topology.redeclare_on_reconnect = false;
    options.topology.declare_queues_on_send = false;
    options.consume.max_body_bytes = 0; // what is too large for a handler must still be read
    return options;
}

} // namespace

DeadLetterQueue::DeadLetterQueue(std::string_view dsn, DeadLetterOptions options)
    : DeadLetterQueue{parse_symfony_dsn(dsn), std::move(options)} {}

DeadLetterQueue::DeadLetterQueue(Options broker, DeadLetterOptions options)
    : transport_{for_dead_letters(std::move(broker))}, options_{std::move(options)},
      grace_{std::make_shared<detail::ConfirmGrace>()} {}

std::size_t DeadLetterQueue::size(const std::stop_token& stop) {
    return transport_.message_count(stop);
}

DeadLetterResult DeadLetterQueue::for_each(const DeadLetterSelection& selection,
                                           const std::function<void(const DeadLetter&)>& visit,
                                           const std::stop_token& stop) {
    const auto act = [&visit](const std::vector<DeadLetter>& letters, QueueBrowser&, DeadLetterResult&) {
        std::ranges::for_each(letters, std::cref(visit));
    };
    return scan(transport_, options_, selection, {}, act, stop);
}

FailureGroups DeadLetterQueue::group(const DeadLetterSelection& selection, const std::stop_token& stop) {
    detail::messaging::FailureCounter counter;
    for_each(selection, [&counter](const DeadLetter& letter) { counter.add(letter.id, letter.history); }, stop);
    return counter.take();
}

DeadLetterResult DeadLetterQueue::retry(const DeadLetterSelection& selection, const std::stop_token& stop) {
    const auto send = [&](const DeadLetter& letter) {
        return send_back_to(letter, letter.history.original_queue, stop);
    };
    return transfer(selection, send, stop);
}

DeadLetterResult DeadLetterQueue::transfer(const DeadLetterSelection& selection, const Send& send,
                                           const std::stop_token& stop) {
    *grace_ = {};
    detail::Pacer pacer{options_.rate.count, options_.rate.period};
    const Send paced = [&](const DeadLetter& letter) {
        pacer.wait(stop);
        return send(letter);
    };
    const auto act = [&](const std::vector<DeadLetter>& letters, QueueBrowser& browser, DeadLetterResult& result) {
        transfer_batch(letters, paced, options_, browser, result);
    };
    // At a slow rate, acks still follow within a second, and no message waits here for long.
    const ScanPlan plan{.removes = true,
                        .batch_size = pacer.steps_in(std::chrono::seconds{1}, most_letters_at_once),
                        .page_size = pacer.steps_in(std::chrono::minutes{5}, most_letters_at_once)};
    return scan(transport_, options_, selection, plan, act, stop);
}

DeadLetterQueue::AwaitSend DeadLetterQueue::send_back_to(const DeadLetter& letter, const std::string& queue,
                                                         const std::stop_token& stop) {
    if (queue.empty()) {
        throw InvalidArgument{"it does not say which queue it came from"};
    }
    const Envelope fresh = with_fresh_count(letter.envelope);
    const auto* received = letter.envelope.stamp<ReceivedStamp>();
    const auto* address = fresh.stamp<AmqpStamp>();
    ReceivedStamp route{.exchange = received != nullptr ? received->exchange : "",
                        .routing_key = address != nullptr ? address->routing_key.value_or("") : ""};
    if (route.exchange.empty() && route.routing_key == queue) { // it travels that way now, so nothing need be recorded
        route = {};
    }
    const Envelope copy = detail::verbatim_copy(fresh, std::move(route), transport_.options().connection.user);
    const auto sent = std::make_shared<Confirmation>(
        transport_.send_async(copy.with(AmqpStamp{.mandatory = true, .queue = queue}), stop));
    return [sent, grace = grace_, stop] { grace->wait(*sent, stop); };
}

DeadLetterResult DeadLetterQueue::remove(const DeadLetterSelection& selection, const std::stop_token& stop) {
    if (Selector{selection}.takes_all() && !selection.limit && !selection.all) {
        throw InvalidArgument{"the selection has no condition; to delete every message, pass {.all = true}"};
    }
    const auto act = [](const std::vector<DeadLetter>& letters, QueueBrowser& browser, DeadLetterResult& result) {
        for (const DeadLetter& letter : letters) {
            browser.remove(letter.envelope);
        }
        result.removed += letters.size();
    };
    return scan(transport_, options_, selection, {.removes = true}, act, stop);
}

} // namespace consoomer::messenger
