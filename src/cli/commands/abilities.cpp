#include "abilities.hpp"

#include "cli/terminal/errors.hpp"

#include <consoomer/messenger/worker.hpp>

#include <fmt/format.h>

namespace consoomer::cli {
namespace {

/// Empty if `action` is not refused.
template <class Action>
std::string refusal_of(Action action) {
    try {
        action();
    } catch (const InvalidArgument& error) {
        return error.what();
    } catch (const UsageError& error) {
        return error.what();
    }
    return {};
}

std::string format_name(const messenger::TransportConfig& transport) {
    if (!transport.source.foreign_format.empty() || transport.dsn.empty() || has_other_scheme(transport.dsn)) {
        return {};
    }
    return transport.format == messenger::Format::php ? "php" : "symfony_json";
}

/// Such as "redis://". What else a DSN starts with may be a password.
std::string scheme_shown(const std::string& dsn) {
    const std::size_t end = dsn.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-");
    return end != std::string::npos && end == dsn.find("://") ? dsn.substr(0, end + 3) : "";
}

std::string remark_on(const messenger::Bus& bus, const std::string& name, bool keeps_failures) {
    const messenger::TransportInfo info = bus.describe(name);
    if (info.failure_transport.empty()) {
        return keeps_failures ? "" : "it has no failure_transport, so a message is dropped when its retries end";
    }
    if (const messenger::TransportInfo failures = bus.describe(info.failure_transport);
        (failures.format == messenger::Format::php) != (info.format == messenger::Format::php)) {
        return fmt::format("its failure transport {} has another format, so a message whose retries end is kept in "
                           "{}.undecodable, where PHP does not look",
                           failures.name, failures.name);
    }
    return {};
}

} // namespace

Abilities abilities_of(const Resolver& resolver, const messenger::TransportConfig& transport) {
    Abilities abilities{
        .transport = transport.name, .server = scheme_shown(transport.dsn), .format = format_name(transport)};
    bool may_have_queue = !has_other_scheme(transport.dsn);
    bool keeps_failures = false;
    abilities.why_not_inspect = refusal_of([&] {
        Target target = resolver.one(transport.name);
        abilities.failure_transport = target.failure_transport;
        keeps_failures = target.keeps_failures;
        abilities.server = std::visit([](const auto& options) { return place_of(options); }, target.options);
        may_have_queue = target.amqp() == nullptr || !queue_names(*target.amqp()).empty();
    });
    if (!abilities.why_not_inspect.empty()) {
        abilities.why_not_send = abilities.why_not_work = abilities.why_not_inspect;
    } else {
        abilities.why_not_work = refusal_of([&] {
            const WorkerTargets targets = resolver.for_worker({transport.name});
            const messenger::Worker worker{targets.bus, {.transports = targets.transports}};
            abilities.remark = remark_on(targets.bus, transport.name, keeps_failures);
        });
        const bool cannot_sign = transport.signing.all_types && transport.signing.secrets.empty();
        abilities.why_not_send = cannot_sign ? abilities.why_not_work : transport.source.foreign_format;
    }
    abilities.misconfigured = may_have_queue && !abilities.why_not_work.empty();
    return abilities;
}

} // namespace consoomer::cli
