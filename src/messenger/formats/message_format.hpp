#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/messenger/cloud_event.hpp>
#include <consoomer/messenger/detail/typed.hpp>
#include <consoomer/messenger/stamps.hpp>

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace consoomer::detail::messaging {

using WallTime = std::chrono::system_clock::time_point;

/// The name of a message's type. As a rule it stands in the envelope, and is then not copied.
class TypeName {
public:
    TypeName() = default;
    TypeName(std::string name) noexcept : own_{std::move(name)} {}

    /// `name` is part of an envelope that outlives the result.
    [[nodiscard]] static TypeName in_envelope(std::string_view name) noexcept {
        TypeName type;
        type.in_envelope_ = name;
        return type;
    }

    [[nodiscard]] std::string_view text() const noexcept { return own_.empty() ? in_envelope_ : own_; }
    operator std::string_view() const noexcept { return text(); }

private:
    std::string own_;
    std::string_view in_envelope_;
};

/// What the worker needs to know of every message. It must not outlive the message's envelope.
struct MessageInfo {
    TypeName type{};
    std::size_t retry_count = 0;
    /// Null unless the message is one.
    std::shared_ptr<const messenger::CloudEvent> cloud_event{};
    /// It has a DeduplicateStamp, whose lock only PHP can release.
    bool holds_php_lock = false;
};

struct Dispatch {
    std::string_view type;
    /// The message as JSON, or else what its codec made of it.
    const nlohmann::json* message;
    const DispatchStamps* stamps;
    std::string_view encoded{};
    std::string_view content_type = "application/json";
    /// Null unless the type was declared with `php_properties`.
    const messenger::php::Type* php_type = nullptr;
};

/// What a retry or a parking adds to a message's history.
struct FailedAttempt {
    messenger::ErrorDetails error{};
    WallTime time{};
    /// Before this attempt.
    std::size_t retry_count = 0;
    /// Where it failed.
    std::string_view transport{};
    std::string_view queue{};
};

/// How one transport's messages carry their type, payload and history. Thread-safe, and without I/O.
class MessageFormat {
public:
    MessageFormat() = default;
    MessageFormat(const MessageFormat&) = delete;
    MessageFormat& operator=(const MessageFormat&) = delete;
    virtual ~MessageFormat() = default;

    // These throw `DecodeError`.
    [[nodiscard]] virtual MessageInfo read(const Envelope& envelope) const = 0;
    /// The message for `handler`, or null if it takes raw envelopes.
    [[nodiscard]] virtual std::shared_ptr<const void> decode(const Envelope& envelope,
                                                             const Handler& handler) const = 0;

    // These read what they can, and leave out what is malformed.
    [[nodiscard]] virtual std::string type_of(const Envelope& envelope) const = 0;
    [[nodiscard]] virtual messenger::History history(const Envelope& envelope) const = 0;
    /// Why no consumer of this format could read the envelope, whatever types it knows; empty if one could.
    [[nodiscard]] virtual std::string why_undecodable(const Envelope& envelope) const = 0;
    /// Whether the type is always the `type` header or the class in a body of PHP's, by which a backend may then
    /// filter.
    [[nodiscard]] virtual bool backend_can_read_type() const = 0;

    // These throw `InvalidArgument` for what the format's consumers could not read.
    /// The bus adds the timestamp, and the stamps that the transport acts on.
    [[nodiscard]] virtual Content encode(const Dispatch& dispatch) const = 0;
    virtual void check_sendable(const Envelope& envelope, std::string_view transport) const = 0;

    /// The headers of a message that leaves this transport: `resendable_headers`, and what a reader needs who does not
    /// know the transport's format and `type_from`.
    [[nodiscard]] virtual Headers portable_headers(const Envelope& envelope) const = 0;

    // A received message as it is sent on. They are called on the format of the transport that it goes to, and `from`
    // is the one that it came in.
    [[nodiscard]] virtual Content for_retry(const Envelope& envelope, const FailedAttempt& attempt,
                                            std::chrono::milliseconds delay) const = 0;
    /// Like a retry that counts for nothing.
    [[nodiscard]] virtual Content for_deferral(const Envelope& envelope, std::chrono::milliseconds delay) const = 0;
    [[nodiscard]] virtual Content for_parking(const Envelope& envelope, const MessageFormat& from,
                                              const FailedAttempt& attempt) const = 0;
    [[nodiscard]] virtual Content for_forwarding(const Envelope& envelope, const MessageFormat& from) const = 0;
};

} // namespace consoomer::detail::messaging
