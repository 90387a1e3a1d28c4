#include "bus_state.hpp"

#include "messenger/config/routing.hpp"
#include "messenger/formats/formats.hpp"
#include "platform/type_name.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <mutex>
#include <utility>

namespace consoomer::detail::messaging {

Handler with_codec(Handler handler, const DeclaredType& declared) {
    handler.codec = declared.codec;
    handler.php_type = declared.php_type;
    if (!handler.codec && !handler.decode) {
        throw InvalidArgument{"cannot decode " + in_quotes(declared.name) +
                              ": give its type a from_json and include nlohmann/json.hpp, or declare it with a codec"};
    }
    return handler;
}

BusState::BusState(messenger::Config config, messenger::TransportFactory sql)
    : transports_{std::move(config), std::move(sql)}, log_{transports_.config().logger} {
    for (const std::string& warning : transports_.config().warnings) {
        log_.warn(warning);
    }
}

void BusState::declare(std::type_index type, std::string_view type_name, std::vector<std::string> interfaces,
                       std::shared_ptr<const ErasedCodec> codec) {
    DeclaredType added{.name = checked_type_name(transports_.config(), type_name), .codec = std::move(codec)};
    for (std::string& name : interfaces) {
        name = checked_type_name(transports_.config(), name);
    }
    added.transports = routes_of(transports_.config(), added.name, interfaces);
    const std::lock_guard lock{mutex_};
    for (const auto& [other, declaration] : types_) {
        if (other == type || declaration.name == added.name) {
            throw InvalidArgument{platform::type_name(other) + " is declared already, as " +
                                  in_quotes(declaration.name) + "; each type and each name can be declared only once"};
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

void BusState::set_php_type(std::type_index type, messenger::php::Type php_type) {
    auto shared = std::make_shared<const messenger::php::Type>(std::move(php_type));
    const std::lock_guard lock{mutex_};
    types_.at(type).php_type = std::move(shared);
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

void BusState::use(messenger::DispatchMiddleware middleware) {
    if (!middleware) {
        throw InvalidArgument{"cannot add middleware that is empty"};
    }
    // Shared, so that copying the chain runs none of the user's code and keeps the middleware's state in one place.
    messenger::DispatchMiddleware link =
        [shared = std::make_shared<messenger::DispatchMiddleware>(std::move(middleware))](
            messenger::DispatchContext& dispatch, const std::function<void()>& next) { (*shared)(dispatch, next); };
    const std::lock_guard lock{mutex_};
    DispatchChain chain = middleware_ ? *middleware_ : DispatchChain{};
    chain.push_back(std::move(link));
    middleware_ = std::make_shared<const DispatchChain>(std::move(chain));
}

std::shared_ptr<const DispatchChain> BusState::middleware() const {
    const std::shared_lock lock{mutex_};
    return middleware_;
}

void BusState::add_handler(Owner owner, std::type_index type, Handler handler) {
    const DeclaredType declaration = declared(type);
    const std::string& type_name = declaration.name;
    handler = with_codec(std::move(handler), declaration);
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
