#pragma once

#include "body_file.hpp"
#include "rabbitmq.hpp"

#include <consoomer/envelope.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace consoomer::detail {

/// The peer's bytes are not AMQP. The reader cannot be used again.
class ProtocolError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// A whole delivery, or a message that the broker gave back.
struct Inbound {
    bool returned = false;
    std::string consumer_tag{};
    std::uint64_t delivery_tag = 0;
    bool redelivered = false;
    std::string exchange{};
    std::string routing_key{};
    std::shared_ptr<Content> content{};
    /// Why the message is not for a handler; empty if it is. Its body is kept only if the sink says so.
    std::string poison{};
    /// Holds the body in place of `content`.
    std::shared_ptr<BodyFile> body_file{};
    /// Of its headers and body, on the wire.
    std::uint64_t size = 0;
    /// What the sink leaves here is overwritten for the channel's next message.
    std::shared_ptr<Content> spare{};
};

/// A decoded method, which lives until the call that got it returns.
struct Method {
    amqp_method_number_t id = 0;
    const void* decoded = nullptr;

    template <class Struct>
    [[nodiscard]] const Struct& as() const noexcept {
        return *static_cast<const Struct*>(decoded);
    }
};

class FrameSink {
public:
    virtual void on_method(std::uint16_t channel, Method method) = 0;
    /// The sink may move from it.
    virtual void on_message(std::uint16_t channel, Inbound& message) = 0;
    /// The largest body worth keeping on that channel.
    [[nodiscard]] virtual std::uint64_t body_limit(std::uint16_t channel) const = 0;
    /// Whether it wants the body of a poisoned message, which goes to a file if it is above the limit.
    [[nodiscard]] virtual bool keeps_unreadable(std::uint16_t /*channel*/) const { return false; }

protected:
    ~FrameSink() = default;
};

/// Turns the bytes that a broker sends into methods and messages. It does no I/O.
///
/// It finds the frames itself and has rabbitmq-c decode their payloads, since `amqp_handle_input` would copy each
/// frame, and decode headers before we could check their depth.
class FrameReader {
public:
    /// Where the next bytes go; never empty. Call `commit` with how many were put there.
    [[nodiscard]] std::span<char> space();

    /// Passes on every frame that is now whole. Throws `ProtocolError`.
    void commit(std::size_t count, FrameSink& sink);

    /// Makes a running `commit` return after the current frame, and later ones do nothing.
    void stop() noexcept { stopped_ = true; }

private:
    /// A message whose frames are still coming.
    struct Assembly {
        enum class Expect { method, header, body };
        Expect expect = Expect::method;
        std::uint64_t missing = 0;
        bool keeps_body = true;
        Inbound message{};
    };

    void read_method(std::uint16_t channel, std::string_view payload, FrameSink& sink);
    void read_header(std::uint16_t channel, std::string_view payload, FrameSink& sink);
    void read_body(std::uint16_t channel, std::string_view payload, FrameSink& sink);
    Assembly& expecting(std::uint16_t channel, Assembly::Expect frame);

    std::vector<char> buffer_;
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
    /// The size of the frame at `begin_`, once its header is known.
    std::size_t awaited_ = 0;
    bool stopped_ = false;
    Pool pool_;
    std::map<std::uint16_t, Assembly> assemblies_;
};

} // namespace consoomer::detail
