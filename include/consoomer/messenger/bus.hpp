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

/// Where a transport keeps its messages. `sync` keeps none: it calls the handler at once.
enum class TransportKind { amqp, sql, in_memory, sync };

/// Describes one transport of a bus, from `Bus::describe`. Do not log `amqp` or `sql_dsn`, which hold the password.
struct TransportInfo {
    std::string name{};
    TransportKind kind = TransportKind::amqp;
    /// For an AMQP transport: the options in effect, from which you can construct a `Transport`.
    std::optional<Options> amqp{};
    /// For an SQL transport: a DSN with all its options. `doctrine://default` is replaced by the database that it
    /// means.
    std::string sql_dsn{};
    RetryStrategy retry_strategy{};
    /// The transport that gets a message after its last retry. It is empty if there is none.
    std::string failure_transport{};
    Format format = Format::symfony_json;
};

/// The result of `Bus::declare`, on which you can say more about the message type.
class CONSOOMER_API Declaration {
public:
    /// Sends messages of this type to these transports, whatever the config's routing says. Throws `InvalidArgument` if
    /// the config has no transport of such a name.
    template <std::convertible_to<std::string>... Names>
    void route_to(std::string transport, Names... others) const {
        route({std::move(transport), std::string{std::move(others)}...});
    }

    /// Says which properties of the message are objects, dates, enums or UUIDs in PHP. Transports in `Format::php` need
    /// this. Call it before you give the type a handler. Throws `InvalidArgument` for a name that is not valid in PHP.
    Declaration php_properties(std::vector<php::Property> properties) const; // NOLINT(modernize-use-nodiscard)

private:
    friend class Bus;
    Declaration(std::shared_ptr<detail::messaging::BusState> bus, std::type_index type)
        : bus_{std::move(bus)}, type_{type} {}
    void route(std::vector<std::string> transports) const;

    std::shared_ptr<detail::messaging::BusState> bus_;
    std::type_index type_;
};

/// Encodes your C++ messages and sends them to named transports, each in its own format. This is called dispatching.
///
/// You may call every method from any thread, including from a handler. A transport is checked and opened when it is
/// first used, so a method that names one throws `InvalidArgument` if the transport is unknown or cannot work.
///
/// All copies of a bus share its state. It disconnects when its last copy and its last worker are destroyed.
class CONSOOMER_API Bus {
public:
    /// Does not connect yet. Pass `sql::transports()` as `sql` if the config has SQL transports. Throws
    /// `InvalidArgument` if two transports have the same name, a retry strategy is wrong, a route or a failure
    /// transport names an unknown transport, or the failure transports form a circle.
    explicit Bus(Config config, TransportFactory sql = {});
    /// Moving a bus copies it, so a bus is never left empty.
    Bus(const Bus&) = default;
    Bus& operator=(const Bus&) = default;
    ~Bus() = default;

    /// Gives a C++ type the name that its messages carry. On a Symfony transport, that is the name of a PHP class.
    /// `interfaces` are further names by which the routing may refer to the type, such as PHP interfaces.
    ///
    /// To be dispatched, the type needs nlohmann-json's `to_json`, and to be handled it needs `from_json`. Without
    /// them, `dispatch` and `on` throw `InvalidArgument`. This call throws `InvalidArgument` if the name or the type is
    /// already declared, or if the name is not valid on any transport.
    template <class Message>
    Declaration declare(std::string_view name, const std::vector<std::string>& interfaces = {}) {
        return declare_type(typeid(Message), name, interfaces, nullptr);
    }

    /// The same, for a type that `codec` encodes and decodes instead of `to_json` and `from_json`.
    template <class Message, Codec<Message> ItsCodec>
    Declaration declare(std::string_view name, ItsCodec codec, const std::vector<std::string>& interfaces = {}) {
        return declare_type(typeid(Message), name, interfaces,
                            detail::messaging::erased_codec<Message>(std::move(codec)));
    }

    /// Sends a message to each transport that its type is routed to, one after the other. It returns once all of them
    /// have confirmed or committed it. If the transport is `sync://`, or the type has no route, it calls the type's
    /// handler on this thread instead, and lets that handler's exceptions pass.
    ///
    /// After the message you can pass `DelayStamp`, `PriorityStamp`, `AmqpStamp`, `HeaderStamp`, `TransportNamesStamp`
    /// and a stop token.
    ///
    /// Before it sends anything, it throws `InvalidArgument` if the type is not declared or if receivers would be
    /// unable to read the message, and `NoHandler` if the message has nowhere to go. A failed send throws as
    /// `Transport::send` does, and the transports before the failed one keep their copy.
    template <class Message, detail::messaging::DispatchStamp... Stamps>
    void dispatch(const Message& message, Stamps... stamps) {
        detail::messaging::DispatchStamps all;
        (all.add(std::move(stamps)), ...);
        dispatch_erased(detail::messaging::erased_message(message), std::move(all));
    }

    /// Returns what `dispatch` would send, and to which transports, so that you can pass it to `sql::Outbox::add`. It
    /// runs the middleware, but sends nothing. It throws what `dispatch` throws before sending, and `InvalidArgument`
    /// for a message that `dispatch` would hand straight to a handler.
    template <class Message, detail::messaging::DispatchStamp... Stamps>
    [[nodiscard]] EncodedMessage encode(const Message& message, Stamps... stamps) const {
        detail::messaging::DispatchStamps all;
        (all.add(std::move(stamps)), ...);
        EncodedMessage encoded;
        dispatch_erased(detail::messaging::erased_message(message), std::move(all), &encoded);
        return encoded;
    }

    /// Adds middleware, which runs around each later `dispatch` and `encode`. The first one added is the outermost.
    Bus& use(DispatchMiddleware middleware);

    /// Sets the handler of a declared type, as `Worker::on` does. It serves synchronous dispatches, and every worker
    /// that has no handler of its own for the type. If the bus has no handler, a synchronous dispatch uses a worker's.
    template <class Message, detail::messaging::HandlerOf<Message> Function>
    Bus& on(Function handler) {
        add_handler(typeid(Message), detail::messaging::typed_handler<Message>(std::move(handler)));
        return *this;
    }

    /// Reads the message in an envelope. Throws `DecodeError` if it has another type or cannot be read.
    template <class Message>
    [[nodiscard]] Message decode(const Envelope& envelope) const {
        return *static_cast<const Message*>(decode_as(detail::messaging::decoder_of<Message>(), envelope).get());
    }

    /// Sends an envelope unchanged, with its stamps, and returns once it is confirmed or committed. Throws
    /// `InvalidArgument` if it does not fit the transport's format, and otherwise what `dispatch` throws.
    void send(std::string_view transport, const Envelope& envelope, const std::stop_token& stop = {});

    /// Replays a failed message: sends `with_fresh_count(failed)` to the transport and the queue that it came from, and
    /// returns the name of that transport. You must remove the original yourself.
    ///
    /// It throws what `with_fresh_count` and `send` throw. It throws `InvalidArgument` if the message does not say
    /// which transport it came from, or from which of several queues. A message that PHP moved to the failure transport
    /// never names its queue: use `send_back_to` for it.
    std::string send_back(const Envelope& failed, const std::stop_token& stop = {});
    /// Like `send_back`, but a message that names none of its transport's queues goes to `queue`, unless that is empty.
    std::string send_back_to(const Envelope& failed, std::string_view queue, const std::stop_token& stop = {});

    /// Creates a transport's exchange, queues and bindings, or its table.
    void setup(std::string_view transport, const std::stop_token& stop = {});
    /// Like `setup`, but also creates everything that a worker of the transport would create. A worker with
    /// `auto_setup=0` then needs no permission to configure. That covers a queue for every delay of the retry strategy,
    /// the `.suspect` and `.undecodable` queues, and the failure transport with its own `.undecodable` queues.
    void setup_for_worker(std::string_view transport, const std::stop_token& stop = {});
    /// Sets up every transport, and returns their names. It skips a transport whose scheme is not supported, with a
    /// warning.
    std::vector<std::string> setup_all(const std::stop_token& stop = {});

    /// The names of all transports, in the order of the config, whether or not they can be used.
    [[nodiscard]] std::vector<std::string> transport_names() const;
    /// Returns a transport's settings. It does no I/O, and works even if the transport's serializer is not supported.
    [[nodiscard]] TransportInfo describe(std::string_view transport) const;
    /// The metrics of each transport that the bus has sent to, by name. It never waits for a server.
    [[nodiscard]] std::map<std::string, Metrics> metrics() const;

    /// For tests: a view of an `in-memory://` transport. Throws `InvalidArgument` for a transport of another kind.
    [[nodiscard]] InMemoryTransport in_memory(std::string_view transport) const;
    /// For tests: the clock of the `in-memory://` transports.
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
