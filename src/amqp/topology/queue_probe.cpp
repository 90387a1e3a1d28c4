#include "queue_probe.hpp"

#include "admin.hpp"
#include "amqp/config/dsn_text.hpp"

#include <consoomer/detail/topology/delivery_limit.hpp>

namespace consoomer::detail {

namespace {

constexpr const char* type_argument = "x-queue-type";
constexpr const char* limit_argument = "x-delivery-limit";

/// The text between the last `lead` and the next quote.
std::optional<std::string_view> quoted_after(std::string_view text, std::string_view lead) {
    const std::size_t start = text.rfind(lead);
    const std::size_t end = start == std::string_view::npos ? start : text.find('\'', start + lead.size());
    return end == std::string_view::npos ? std::nullopt
                                         : std::optional{text.substr(start + lead.size(), end - start - lead.size())};
}

/// The broker names the type only if ours was another.
Field argument_from(std::string_view value, std::optional<std::string_view> type, const Field* ours) {
    const bool is_text = type ? *type == "longstr" : ours != nullptr && ours->text();
    if (const auto number = dsn::to_number<std::int64_t>(value); number && !is_text) {
        return *number;
    }
    return is_text ? Field{value} : Field{value == "true"};
}

/// Takes over the setting that `refusal` names, and says whether that changed anything.
bool adopt_setting(Declaration& guess, std::string_view refusal) {
    const std::string name{quoted_after(refusal, "inequivalent arg '").value_or("")};
    if (name == "durable" || name == "auto_delete") {
        bool& flag = name == "durable" ? guess.durable : guess.auto_delete;
        flag = !flag;
        return true;
    }
    const Table before = guess.arguments;
    const std::string_view current = refusal.substr(std::min(refusal.rfind("but current is "), refusal.size()));
    const auto typed = quoted_after(current, "the value '");
    if (const auto value = typed ? typed : quoted_after(current, "is '")) {
        guess.arguments.set(name, argument_from(*value, quoted_after(current, "of type '"), before.find(name)));
    } else if (current.starts_with("but current is none")) {
        guess.arguments.erase(name);
    } else if (name == type_argument) { // a long name has pushed the value out of the reply, so try a failure queue's
        if (before.text(name) == "quorum") {
            guess.arguments.erase(name);
        } else if (before.contains(name)) {
            guess.arguments.set(name, "quorum");
        }
    } else if (name == limit_argument) {
        guess.arguments.set(name, side_queue_delivery_limit);
    }
    return guess.arguments != before;
}

/// The type is always given, or the vhost's default type would match unseen.
Declaration first_guess(const TopologyOptions& topology, const std::string& queue) {
    Declaration guess{.kind = Declaration::Kind::queue, .name = queue, .durable = true};
    for (const QueueOptions& known : queues_of(topology)) {
        if (known.name == queue) {
            guess.arguments = known.arguments;
        }
    }
    if (!guess.arguments.contains(type_argument)) {
        guess.arguments.set(type_argument, "classic");
    }
    return guess;
}

} // namespace

QueueSettings probe_queue(TransportCore& core, const std::string& queue, const std::stop_token& stop) {
    constexpr int most_settings = 32;
    constexpr int access_refused = 403;
    constexpr int differs = 406;
    Declaration guess = first_guess(core.options().topology, queue);
    for (int attempt = 0; attempt < most_settings; ++attempt) {
        try {
            admin::declare(core, {guess}, stop);
        } catch (const BrokerError& refusal) {
            if (refusal.reply_code() != differs && refusal.reply_code() != access_refused) {
                throw;
            }
            if (!adopt_setting(guess, refusal.what())) {
                break;
            }
            continue;
        }
        const std::string_view type = guess.arguments.text(type_argument).value_or("classic");
        return {.type = type == "classic"  ? QueueType::classic
                        : type == "stream" ? QueueType::stream
                                           : QueueType::quorum,
                .auto_delete = guess.auto_delete,
                .delivery_limit = guess.arguments.integer(limit_argument)};
    }
    return {};
}

} // namespace consoomer::detail
