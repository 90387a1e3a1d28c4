#include "bus_state.hpp"

#include <consoomer/detail/text.hpp>

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

/// PHP lets a name start with a backslash, and never sends one.
std::string_view unrooted(std::string_view name) {
    return name.substr(name.starts_with('\\') ? 1 : 0);
}

bool is_class_name(std::string_view name) {
    bool at_start = true;
    for (const char c : name) {
        const bool letter =
            (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || static_cast<unsigned char>(c) >= 0x80;
        if (!letter && (at_start || (c != '\\' && (c < '0' || c > '9')))) {
            return false;
        }
        at_start = c == '\\';
    }
    return !at_start && is_utf8(name);
}

std::string checked_class_name(std::string_view given) {
    if (!is_class_name(unrooted(given))) {
        throw InvalidArgument{in_quotes(given) + R"( is not a PHP class name; in C++ write "App\\Message\\Name")"};
    }
    return std::string{unrooted(given)};
}

void add_new(std::vector<std::string>& names, const std::vector<std::string>& more) {
    for (const std::string& name : more) {
        if (std::ranges::find(names, name) == names.end()) {
            names.push_back(name);
        }
    }
}

/// As in Symfony: the routes of the class and of all its interfaces, and only without any, the nearest wildcard's.
std::vector<std::string> routes_of(const messenger::Config& config, std::string_view type_name,
                                   const std::vector<std::string>& interfaces) {
    std::vector<std::string> transports;
    const auto add_routes = [&](std::string_view key) {
        for (const auto& [type, names] : config.routing) {
            if (unrooted(type) == key) {
                add_new(transports, names);
            }
        }
    };
    add_routes(type_name);
    for (const std::string& interface : interfaces) {
        add_routes(checked_class_name(interface));
    }
    for (std::string_view rest = type_name; transports.empty() && !rest.empty();) {
        const std::size_t separator = rest.rfind('\\');
        rest = rest.substr(0, separator == std::string_view::npos ? 0 : separator);
        add_routes(rest.empty() ? "*" : std::string{rest} + "\\*");
    }
    return transports;
}

} // namespace

std::string readable_name(std::type_index type) {
    const std::unique_ptr<char, void (*)(void*)> name{abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                      std::free};
    return name ? name.get() : type.name();
}

BusState::BusState(messenger::Config config, messenger::TransportFactory sql)
    : transports_{std::move(config), std::move(sql)}, log_{transports_.config().logger} {}

void BusState::declare(std::type_index type, std::string_view type_name, const std::vector<std::string>& interfaces) {
    DeclaredType added{.name = checked_class_name(type_name)};
    added.transports = routes_of(transports_.config(), added.name, interfaces);
    const std::lock_guard lock{mutex_};
    for (const auto& [other, declaration] : types_) {
        if (other == type || declaration.name == added.name) {
            throw InvalidArgument{readable_name(other) + " is declared already, as " + in_quotes(declaration.name) +
                                  "; a type and a name are declared once"};
        }
    }
    types_.emplace(type, std::move(added));
}

void BusState::route(std::type_index type, std::vector<std::string> transports) {
    for (std::string& name : transports) {
        name = transports_.find(name).name;
    }
    const std::lock_guard lock{mutex_};
    std::vector<std::string>& routes = types_.at(type).transports;
    routes.clear();
    add_new(routes, transports);
}

DeclaredType BusState::declared(std::type_index type) const {
    const std::shared_lock lock{mutex_};
    const auto found = types_.find(type);
    if (found == types_.end()) {
        const std::string name = readable_name(type);
        throw InvalidArgument{name + " is not declared; call bus.declare<" + name + ">(its PHP class name) first"};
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
