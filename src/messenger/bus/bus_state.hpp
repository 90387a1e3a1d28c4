#pragma once

#include "messenger/backends/transport_registry.hpp"

#include "common/log.hpp"
#include <consoomer/messenger/detail/typed.hpp>
#include <consoomer/messenger/dispatch_context.hpp>

#include <map>
#include <memory>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <typeindex>
#include <vector>

namespace consoomer::detail::messaging {

struct WorkerState;

/// By type name.
using Handlers = std::map<std::string, std::shared_ptr<const Handler>, std::less<>>;

struct DeclaredType {
    std::string name{};
    std::vector<std::string> transports{};
    /// Null for JSON.
    std::shared_ptr<const ErasedCodec> codec{};
    /// Null without `php_properties`.
    std::shared_ptr<const messenger::php::Type> php_type{};
};

/// The handler with the type's codec. Throws `InvalidArgument` if it then has no way to decode.
Handler with_codec(Handler handler, const DeclaredType& declared);

using DispatchChain = std::vector<messenger::DispatchMiddleware>;

/// What the copies of a bus and its workers share. Thread-safe.
class BusState {
public:
    /// Whose handlers they are: a worker's state, or null for the bus's own.
    using Owner = const WorkerState*;

    BusState(messenger::Config config, messenger::TransportFactory sql);

    [[nodiscard]] TransportRegistry& transports() noexcept { return transports_; }
    [[nodiscard]] const Log& log() const noexcept { return log_; }
    [[nodiscard]] const Tracer& tracer() const noexcept { return transports_.config().tracer; }

    void declare(std::type_index type, std::string_view name, std::vector<std::string> interfaces,
                 std::shared_ptr<const ErasedCodec> codec);
    void route(std::type_index type, std::vector<std::string> transports);
    void set_php_type(std::type_index type, messenger::php::Type php_type);
    [[nodiscard]] DeclaredType declared(std::type_index type) const;

    void use(messenger::DispatchMiddleware middleware);
    /// Null if there is none.
    [[nodiscard]] std::shared_ptr<const DispatchChain> middleware() const;

    void add_handler(Owner owner, std::type_index type, Handler handler);
    void remove_handlers(Owner owner);
    /// The worker's own, and the bus's for other types.
    [[nodiscard]] Handlers handlers_for(Owner worker) const;
    /// The bus's own, or else a worker's. Null if there is none.
    [[nodiscard]] std::shared_ptr<const Handler> synchronous_handler(std::string_view name) const;

private:
    TransportRegistry transports_;
    Log log_;
    mutable std::shared_mutex mutex_;
    std::map<std::type_index, DeclaredType> types_;
    /// Replaced as a whole, so that a dispatch holds no lock while it runs them.
    std::shared_ptr<const DispatchChain> middleware_;
    /// Null sorts first.
    std::map<Owner, Handlers> handlers_;
};

} // namespace consoomer::detail::messaging
