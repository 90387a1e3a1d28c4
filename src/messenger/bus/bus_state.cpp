#include "bus_state.hpp"

#include "messenger/config/routing.hpp"
#include "messenger/formats/formats.hpp"
#include "platform/type_name.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <mutex>
#include <utility>

namespace consoomer::detail::messaging {

BusState::BusState(messenger::Config config, messenger::TransportFactory sql)
    : transports_{std::move(config), std::move(sql)}, log_{transports_.config().logger} {}

void BusState::declare(std::type_index type, std::string_view type_name, std::vector<std::string> interfaces) {
    DeclaredType added{.name = checked_type_name(type_name)};
    std::ranges::transform(interfaces, interfaces.begin(), checked_type_name);
    added.transports = routes_of(transports_.config(), added.name, interfaces);
    const std::lock_guard lock{mutex_};
    for (const auto& [other, declaration] : types_) {
        if (other == type || declaration.name == added.name) {
            throw InvalidArgument{platform::type_name(other) + " is declared already, as " +
                                  in_quotes(declaration.name) + "; a type and a name are declared once"};
        }
    }
    types_.emplace(type, std::move(added));
}

void BusState::route(std::type_index type, std::vector<std::string> transports) {
    for (std::string& name : transports) {
        name = transports_.find(name).name;
    }
    const std::lock_guard lock{mutex_};
    types_.at(type).transports = std::move(transports);
}

DeclaredType BusState::declared(std::type_index type) const {
    const std::shared_lock lock{mutex_};
    const auto found = types_.find(type);
    if (found == types_.end()) {
        const std::string name = platform::type_name(type);
        throw InvalidArgument{name + " is not declared; call bus.declare<" + name + ">(its name) first"};
    }
    return found->second;
}

void BusState::add_handler(Owner owner, std::type_index type, Handler handler) {
    const std::string type_name = declared(type).name;
    const std::lock_guard lock{mutex_};
    if (!handlers_[owner].emplace(type_name, std::make_shared<const Handler>(std::move(handler))).second) {
        throw InvalidArgument{in_quotes(type_name) + " has a handler already"};
    }
}

void BusState::remove_handlers(Owner owner) {
    // Destroyed after the lock is released, since they hold the user's objects.
    decltype(handlers_)::node_type removed;
    const std::lock_guard lock{mutex_};
    removed = handlers_.extract(owner);
}

Handlers BusState::handlers_for(Owner worker) const {
    const std::shared_lock lock{mutex_};
    Handlers all;
    for (const Owner owner : {worker, Owner{}}) {
        if (const auto found = handlers_.find(owner); found != handlers_.end()) {
            all.insert(found->second.begin(), found->second.end());
        }
    }
    return all;
}

std::shared_ptr<const Handler> BusState::synchronous_handler(std::string_view type_name) const {
    const std::shared_lock lock{mutex_};
    for (const auto& [owner, handlers] : handlers_) {
        if (const auto found = handlers.find(type_name); found != handlers.end()) {
            return found->second;
        }
    }
    return nullptr;
}

} // namespace consoomer::detail::messaging
