#include "browsing.hpp"

#include "amqp/config/dsn_text.hpp"
#include "amqp/transport_access.hpp"
#include "cli/management/json_fields.hpp"
#include "cli/management/management_api.hpp"
#include "cli/terminal/console.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/detail/topology/delivery_limit.hpp>
#include <consoomer/retry_policy.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace consoomer::cli {
namespace {

template <class Selection>
Selection selection_by(const FilterArguments& filter) {
    const auto ago = [now = std::chrono::system_clock::now()](const std::optional<std::chrono::milliseconds>& age) {
        return age ? std::optional{std::chrono::floor<std::chrono::seconds>(now - *age)} : std::nullopt;
    };
    Selection selection;
    selection.type = filter.type;
    if (selection.type && selection.type->starts_with('\\')) {
        selection.type->erase(0, 1); // PHP writes a class name with and without it.
    }
    selection.error = filter.error;
    selection.message_id = filter.message_id;
    selection.before = ago(filter.older_than);
    selection.since = ago(filter.newer_than);
    return selection;
}

std::optional<std::int64_t> integer_at(const nlohmann::json& queue, const char* object, const char* name) {
    const auto found = queue.find(object);
    const bool has = found != queue.end() && found->contains(name) && found->at(name).is_number_integer();
    return has ? std::optional{found->at(name).get<std::int64_t>()} : std::nullopt;
}

bool has_value(const nlohmann::json& object, const char* name, const nlohmann::json& value) {
    return object.contains(name) && object.at(name) == value;
}

/// A new quorum queue shows its policies only with its first statistics.
std::optional<nlohmann::json> describe_queue(const ManagementApi& api, const Options& broker, const std::string& name,
                                             const std::stop_token& stop) {
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds{10};
    do {
        auto queue = api.find({"queues", broker.connection.vhost, name}, stop);
        if (!queue || !has_value(*queue, "type", "quorum") || queue->contains("effective_policy_definition")) {
            return queue;
        }
    } while (Clock::now() < deadline && detail::sleep_unless_stopped(std::chrono::milliseconds{250}, stop));
    return std::nullopt;
}

int major_version_of(const ManagementApi& api, const std::stop_token& stop) {
    const nlohmann::json overview = api.get({"overview"}, stop, "columns=rabbitmq_version");
    const auto version = overview.find("rabbitmq_version");
    const std::string text = version != overview.end() && version->is_string() ? version->get<std::string>() : "";
    const auto major = detail::dsn::to_number<int>(text.substr(0, text.find('.')));
    if (!major) {
        throw ManagementError{fmt::format("the management API at {} does not give RabbitMQ's version", api.place())};
    }
    return *major;
}

/// The delivery limit of a quorum queue, if looks could reach it.
std::optional<std::int64_t> reachable_limit(const nlohmann::json& queue, int version) {
    constexpr std::int64_t default_since_4 = 20;
    const std::array limits{integer_at(queue, "arguments", "x-delivery-limit"),
                            integer_at(queue, "effective_policy_definition", "delivery-limit")};
    for (const auto& limit : limits) {
        if (limit && !detail::bears_looks(*limit, version)) {
            return limit;
        }
    }
    return !limits[0] && !limits[1] && version >= 4 ? std::optional{default_since_4} : std::nullopt;
}

/// The API may be another broker's, with a queue of the same name, as during a migration.
bool broker_contradicts(const Options& broker, const std::string& name, const nlohmann::json& queue,
                        const std::stop_token& stop) {
    constexpr int differs = 406;
    const std::optional<Table> arguments = arguments_in(queue);
    if (!arguments) {
        return false;
    }
    detail::Declaration described{.kind = detail::Declaration::Kind::queue,
                                  .name = name,
                                  .arguments = *arguments,
                                  .durable = has_value(queue, "durable", true)};
    described.arguments.set("x-queue-type", text_in(queue, "type").value_or(""));
    try {
        QuickClosingTransport transport{broker};
        detail::TransportAccess::declare(transport, {detail::queue_lookup(name), described}, stop);
        return false;
    } catch (const BrokerError& refusal) {
        return refusal.reply_code() == differs;
    }
}

bool api_allows_look(const ManagementApi& api, const Options& broker, const std::string& name, bool draining,
                     const std::stop_token& stop) {
    const auto queue = describe_queue(api, broker, name, stop);
    if (!queue || !has_value(*queue, "auto_delete", false)) {
        return false;
    }
    if (broker_contradicts(broker, name, *queue, stop)) {
        throw ManagementError{fmt::format("the management API at {} describes another queue {} than TARGET's; is it "
                                          "another broker's?",
                                          api.place(), detail::in_quotes(name))};
    }
    if (!has_value(*queue, "type", "quorum")) {
        return has_value(*queue, "type", "classic");
    }
    const auto limit = reachable_limit(*queue, major_version_of(api, stop));
    if (limit && !draining) {
        throw UnsafeToBrowse{fmt::format("queue {} was not read: it is a quorum queue with a delivery limit of {}, and "
                                         "each look would count as a delivery",
                                         detail::in_quotes(name), *limit),
                             true};
    }
    return !limit;
}

} // namespace

sql::Selection row_selection(const FilterArguments& filter) {
    return selection_by<sql::Selection>(filter);
}

messenger::DeadLetterSelection letter_selection(const FilterArguments& filter) {
    return selection_by<messenger::DeadLetterSelection>(filter);
}

void for_each_row(sql::Transport& queue, const sql::Selection& selection, std::size_t limit,
                  const std::function<void(const sql::Row&)>& visit, const std::stop_token& stop) {
    constexpr std::size_t page_size = 200;
    for (std::optional<sql::RowId> after = 0; after && limit > 0;) {
        const sql::Page page = queue.list_without_bodies(selection, *after, std::min(limit, page_size), stop);
        std::ranges::for_each(page.rows, visit);
        limit -= page.rows.size();
        after = page.next;
    }
}

void for_each_whole_row(sql::Transport& queue, const sql::Selection& selection, std::size_t limit,
                        const std::function<void(const sql::Row&)>& visit, const std::stop_token& stop) {
    const auto with_body = [&](const sql::Row& listed) {
        if (const std::optional<sql::Row> row = queue.find(listed.id, stop)) {
            visit(*row);
        }
    };
    for_each_row(queue, selection, limit, with_body, stop);
}

bool may_force_look(const Options& broker, const BrowseArguments& arguments, bool draining,
                    const std::stop_token& stop) {
    const std::optional<ManagementApi> api = ManagementApi::configured(arguments.management, broker);
    if (arguments.force || !api) {
        return arguments.force;
    }
    try {
        bool allowed = true;
        for (const std::string& name : required_queue_names(broker)) {
            allowed &= api_allows_look(*api, broker, name, draining, stop);
        }
        return allowed;
    } catch (const ManagementError& error) {
        warn(fmt::format("going on without a check of the queue's policies: {}", error.what()));
        return false;
    }
}

std::size_t ready_messages(messenger::DeadLetterQueue& queue, const TargetArguments& target,
                           const std::stop_token& stop) {
    try {
        return queue.size(stop);
    } catch (const BrokerError& error) {
        if (!is_not_found(error) || !(target.parked || target.undecodable)) {
            throw;
        }
        note("that queue does not exist yet; a worker makes it for the first such message");
        return 0;
    }
}

void DeclineRemarks::add(std::int64_t id, const Error& error) {
    constexpr std::size_t most_remarks = 10;
    if (++count_ <= most_remarks) {
        note(fmt::format("message {} stays: {}", id, with_next_step(error)));
    }
}

} // namespace consoomer::cli
