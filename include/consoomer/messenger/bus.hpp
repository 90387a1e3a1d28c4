#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>
#include <consoomer/messenger/codec.hpp>
#include <consoomer/messenger/config.hpp>
#include <consoomer/messenger/context.hpp>
#include <consoomer/messenger/detail/typed.hpp>
#include <consoomer/messenger/dispatch_context.hpp>
#include <consoomer/messenger/encoded_message.hpp>
#include <consoomer/messenger/errors.hpp>
#include <consoomer/messenger/in_memory.hpp>
#include <consoomer/messenger/stamps.hpp>
#include <consoomer/messenger/transport_factory.hpp>
#include <consoomer/metrics.hpp>
#include <consoomer/options.hpp>

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <typeindex>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {
class AsyncDispatcher;
class BusState;
class OpenDispatch;
} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

enum class TransportKind { amqp, sql, in_memory, sync };

/// A transport as the bus understands it. Both `amqp` and `sql_dsn` hold the password.
struct TransportInfo {
    std::string name{};
    TransportKind kind = TransportKind::amqp;
    /// For `amqp`: the effective options, ready for a `Transport`.
    std::optional<Options> amqp{};
    /// For `sql`: one DSN that says everything, with `doctrine://default` resolved.
    std::string sql_dsn{};
    RetryStrategy retry_strategy{};
    /// Where a message goes when its retries end; empty if there is none.
    std::string failure_transport{};
    Format format = Format::symfony_json;
};

/// A message type that `Bus::declare` has just named.
class CONSOOMER_API Declaration {
public:
    /// Sends the type to these transports, in place of what the config's routing says. Throws `InvalidArgument` for a
    /// name that the config lacks.
    template <std::convertible_to<std::string>... Names>
    void route_to(std::string transport, Names... others) const {
        route({std::move(transport), std::string{std::move(others)}...});
    }

    /// Says which properties of the message are objects, dates, enums or UUIDs in PHP, for transports in `Format::php`.
    /// Call it before the type gets a handler. Throws `InvalidArgument` for a name that PHP would not take.
    Declaration php_properties(std::vector<php::Property> properties) const; // NOLINT(modernize-use-nodiscard)

private:
    friend class Bus;
    Declaration(std::shared_ptr<detail::messaging::BusState> bus, std::type_index type)
        : bus_{std::move(bus)}, type_{type} {}
    void route(std::vector<std::string> transports) const;

    std::shared_ptr<detail::messaging::BusState> bus_;
    std::type_index type_;
};

/// Sends typed messages to named transports, each in its own format.
///
/// Every method may be called from any thread, a handler included. A transport is checked, and then opened, when it is
/// first used: a method that names one throws `InvalidArgument` if it is unknown or cannot work. Copies of a bus are
/// the same bus; it disconnects when the last copy and the last worker are gone.
class CONSOOMER_API Bus {
public:
    /// No I/O. Throws `InvalidArgument` for a repeated name, a wrong retry strategy, a route or failure transport that
    /// names no transport, and failure transports that lead in a circle.
    explicit Bus(Config config, TransportFactory sql = {});
    /// A move is a copy, so no bus is ever empty.
    Bus(const Bus&) = default;
    Bus& operator=(const Bus&) = default;
    ~Bus() = default;

    /// Gives a C++ type the name that its messages carry, which on a Symfony transport is a PHP class. `interfaces` are
    /// further names that the routing may use for it, such as PHP interfaces. The type needs nlohmann-json's `to_json`
    /// to be dispatched and `from_json` to be handled; `dispatch` and `on` throw `InvalidArgument` without them. Throws
    /// `InvalidArgument` if no transport allows the name, or if it or the type is declared already.
    template <class Message>
    Declaration declare(std::string_view name, const std::vector<std::string>& interfaces = {}) {
        return declare_type(typeid(Message), name, interfaces, nullptr);
    }

    /// The same for a type that `codec` encodes and decodes, in place of `to_json` and `from_json`.
    template <class Message, Codec<Message> ItsCodec>
    Declaration declare(std::string_view name, ItsCodec codec, const std::vector<std::string>& interfaces = {}) {
        return declare_type(typeid(Message), name, interfaces,
                            detail::messaging::erased_codec<Message>(std::move(codec)));
    }

    /// Sends a message to each transport of its route, in turn, and returns once all have confirmed or committed it.
    /// On `sync://`, or with no route, it calls the handler on this thread, and what that throws passes through.
    ///
    /// It takes `DelayStamp`, `PriorityStamp`, `AmqpStamp`, `HeaderStamp`, `TransportNamesStamp` and a stop token.
    /// Throws `InvalidArgument`, before anything is sent, for an undeclared type or a message that its readers could
    /// not read; `NoHandler` if it has nowhere to go; and what `Transport::send` does, when earlier transports keep
    /// their copy.
    template <class Message, detail::messaging::DispatchStamp... Stamps>
    void dispatch(const Message& message, Stamps... stamps) {
        detail::messaging::DispatchStamps all;
        (all.add(std::move(stamps)), ...);
        dispatch_erased(detail::messaging::erased_message(message), std::move(all));
    }

    /// What `dispatch` would send, and to which transports, for `sql::Outbox::add`. It runs the middleware and sends
    /// nothing. Throws as `dispatch` does before it sends, and `InvalidArgument` for a message that a handler would get
    /// at once.
    template <class Message, detail::messaging::DispatchStamp... Stamps>
    [[nodiscard]] EncodedMessage encode(const Message& message, Stamps... stamps) const {
        detail::messaging::DispatchStamps all;
        (all.add(std::move(stamps)), ...);
        EncodedMessage encoded;
        dispatch_erased(detail::messaging::erased_message(message), std::move(all), &encoded);
        return encoded;
    }

    /// Adds middleware around each later `dispatch` and `encode`. The first one added is the outermost.
    Bus& use(DispatchMiddleware middleware);

    /// Sets the handler of a declared type, as `Worker::on` does, for synchronous dispatches and for every worker that
    /// has none of its own. A synchronous dispatch that finds none here uses a worker's.
    template <class Message, detail::messaging::HandlerOf<Message> Function>
    Bus& on(Function handler) {
        add_handler(typeid(Message), detail::messaging::typed_handler<Message>(std::move(handler)));
        return *this;
    }

    /// The message in an envelope. Throws `DecodeError` if it holds another type or cannot be read.
    template <class Message>
    [[nodiscard]] Message decode(const Envelope& envelope) const {
        return *static_cast<const Message*>(decode_as(detail::messaging::decoder_of<Message>(), envelope).get());
    }

    /// Sends an envelope as it is, with its stamps, and returns once it is confirmed or committed. Throws
    /// `InvalidArgument` if the transport's format refuses it, and otherwise what `dispatch` does.
    void send(std::string_view transport, const Envelope& envelope, const std::stop_token& stop = {});

    /// Sends `with_fresh_count(failed)` to the transport and the one queue that it came from, and returns that
    /// transport's name. Removing the original is the caller's job. Throws as those two do, and `InvalidArgument` if
    /// the message names no transport, or none of its several queues, as one that PHP parked does not.
    std::string send_back(const Envelope& failed, const std::stop_token& stop = {});
    /// The same, but a message that names none of its transport's queues goes to `queue`, unless that is empty.
    std::string send_back_to(const Envelope& failed, std::string_view queue, const std::stop_token& stop = {});

    /// Declares a transport's exchange, queues and bindings, or creates its table.
    void setup(std::string_view transport, const std::stop_token& stop = {});
    /// Also creates all that a worker of the transport would declare, so that one with `auto_setup=0` needs no right to
    /// configure: the queues of every delay of its retry strategy, the `.suspect` and `.undecodable` queues, and
    /// the failure transport with its `.undecodable` queues.
    void setup_for_worker(std::string_view transport, const std::stop_token& stop = {});
    /// Sets up every transport and returns their names. One of a scheme that we lack is passed over, with a warning.
    std::vector<std::string> setup_all(const std::stop_token& stop = {});

    /// In the order of the config, usable or not.
    [[nodiscard]] std::vector<std::string> transport_names() const;
    /// No I/O. It works whatever the transport's serializer is.
    [[nodiscard]] TransportInfo describe(std::string_view transport) const;
    /// For each transport that has been sent to. Never blocks on a server.
    [[nodiscard]] std::map<std::string, Metrics> metrics() const;

    /// For tests. `in_memory` throws `InvalidArgument` for a transport of another kind.
    [[nodiscard]] InMemoryTransport in_memory(std::string_view transport) const;
    [[nodiscard]] TestClock clock() const;

private:
    friend class Worker;
    friend class detail::messaging::AsyncDispatcher;

    Declaration declare_type(std::type_index type, std::string_view type_name,
                             const std::vector<std::string>& interfaces,
                             std::shared_ptr<const detail::messaging::ErasedCodec> codec);
    void dispatch_erased(const detail::messaging::ErasedMessage& message, detail::messaging::DispatchStamps stamps,
                         EncodedMessage* unsent = nullptr, detail::messaging::OpenDispatch* open = nullptr) const;
    void add_handler(std::type_index type, detail::messaging::Handler handler);
    [[nodiscard]] std::shared_ptr<const void> decode_as(detail::messaging::Handler decoder,
                                                        const Envelope& envelope) const;

    std::shared_ptr<detail::messaging::BusState> state_;
};

} // namespace consoomer::messenger
