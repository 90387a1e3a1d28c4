#include "death_history.hpp"

#include "common/utc_time.hpp"
#include <consoomer/messenger/dead_letters.hpp>

#include <algorithm>
#include <tuple>

namespace consoomer::messenger {

namespace {

Death death_in(const Table& entry) {
    constexpr std::uint64_t year_10000 = 253'402'300'800;
    Death death{.reason = std::string{entry.text("reason").value_or("")},
                .queue = std::string{entry.text("queue").value_or("")},
                .count = static_cast<std::size_t>(std::max<std::int64_t>(entry.integer("count").value_or(1), 0)),
                .exchange = std::string{entry.text("exchange").value_or("")}};
    const Field* keys = entry.find("routing-keys");
    if (const Array* list = keys != nullptr ? keys->get_if<Array>() : nullptr; list != nullptr && !list->empty()) {
        death.routing_key = list->front().text().value_or("");
    }
    const Field* time = entry.find("time");
    if (const auto* at = time != nullptr ? time->get_if<Timestamp>() : nullptr;
        at != nullptr && at->seconds < year_10000) {
        death.time = std::chrono::sys_seconds{std::chrono::seconds{static_cast<std::int64_t>(at->seconds)}};
    }
    return death;
}

/// By the names that we and Symfony give to delay queues.
bool ends_a_delay(const Death& death) {
    const std::string_view queue = death.queue;
    const std::size_t level = queue.rfind(".level");
    const std::string_view rest = level == std::string_view::npos ? "" : queue.substr(level + 6);
    const bool on_ladder = rest.size() >= 2 && rest.find_first_not_of("0123456789") >= 2 &&
                           (rest.size() == 2 || rest.substr(2).starts_with('~'));
    return death.reason == "expired" &&
           (queue.starts_with("delay_") || on_ladder || queue.find("~key.") != std::string_view::npos ||
            death.exchange == "delays" || death.exchange.ends_with(".delay"));
}

} // namespace

std::optional<Death> death_of(const Headers& headers) {
    const Field* field = headers.find("x-death");
    const Array* entries = field != nullptr ? field->get_if<Array>() : nullptr;
    if (entries == nullptr) {
        return std::nullopt;
    }
    const auto rank = [first = headers.text("x-first-death-queue")](const Death& death) {
        return std::tuple{death.reason == "expired", first != death.queue, death.time};
    };
    std::optional<Death> earliest;
    for (const Field& entry : *entries) { // as a rule the newest first
        Death death = entry.get_if<Table>() != nullptr ? death_in(*entry.get_if<Table>()) : Death{};
        if (!death.queue.empty() && !ends_a_delay(death) && (!earliest || rank(death) <= rank(*earliest))) {
            earliest = std::move(death);
        }
    }
    return earliest;
}

} // namespace consoomer::messenger

void consoomer::detail::messaging::read_death_history(const Headers& headers, messenger::History& history) {
    const std::optional<messenger::Death> death = messenger::death_of(headers);
    if (!death) {
        return;
    }
    if (!history.error) {
        history.error = {death->reason, "dead-lettered by queue " + death->queue + ": " + death->reason};
    }
    if (history.original_transport.empty() && history.original_queue.empty()) { // no worker has parked it
        history.original_queue = death->queue;
        history.failed_at = death->time ? format_utc(*death->time) + 'Z' : history.failed_at;
    }
}
