#pragma once

#include <consoomer/export.hpp>
#include <consoomer/field.hpp>
#include <consoomer/stamps.hpp>

#include <chrono>
#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace consoomer {

enum class DeliveryMode : std::uint8_t { transient = 1, persistent = 2 };

/// The properties that AMQP defines for every message. Each text can hold at most 255 bytes.
struct Properties {
    std::optional<std::string> content_type{};
    std::optional<std::string> content_encoding{};
    /// Whether the broker writes the message to disk. The default is the transport's option `delivery_mode`.
    std::optional<DeliveryMode> delivery_mode{};
    /// If the envelope has a `PriorityStamp`, that is used instead.
    std::optional<std::uint8_t> priority{};
    std::optional<std::string> correlation_id{};
    std::optional<std::string> reply_to{};
    /// How long the message may wait in a queue. It cannot be combined with a delay.
    std::optional<std::chrono::milliseconds> expiration{};
    /// If you give none, the transport makes a UUID. Duplicates of the message have the same one.
    std::optional<std::string> message_id{};
    std::optional<Timestamp> timestamp{};
    std::optional<std::string> type{};
    /// The broker refuses the message if this is not the name of the user that sends it.
    std::optional<std::string> user_id{};
    std::optional<std::string> app_id{};

    bool operator==(const Properties&) const = default;
};

namespace detail {

struct Content {
    std::string body{};
    Headers headers{};
    Properties properties{};
};

/// Why a delivery is not for a handler, though it is whole and can be parked. A header that nests too deep to decode
/// comes as `Bytes`, which hold its encoded value.
struct Unreadable {
    std::string reason{};
    /// Set if the body is above `max_body_bytes`, and so is not in the envelope. Each call reads all of it into
    /// memory, or throws a retryable `Error`. Thread-safe.
    std::function<std::string()> load_body{};
};

struct BodyOrigin;

/// Shared by the copies of a received envelope. Each kind of transport derives its own, whose destructor gives an
/// unsettled message back.
struct CONSOOMER_API Delivery {
    Delivery() = default;
    Delivery(const Delivery&) = delete;
    Delivery& operator=(const Delivery&) = delete;
    virtual ~Delivery() = default;

    ReceivedStamp stamp{};
    /// Null for an ordinary message. Only a worker is given the others.
    std::shared_ptr<const Unreadable> unreadable{};
    /// Set if the body came from a claim check's store.
    std::shared_ptr<const BodyOrigin> body_origin{};
};

/// A `TableEntry` that can be moved out of an initializer list, whose elements are const.
struct MovableEntry {
    mutable std::string name{};
    mutable Field value{};
};

struct EnvelopeAccess;

} // namespace detail

/// A message: its body, headers and properties, and the stamps that say how to send it or where it came from.
///
/// An envelope never changes. Copies are cheap because they share their content, and may be used on different threads.
///
/// If you destroy the last copy of a received envelope without acking, rejecting or requeuing it, the transport logs a
/// warning and requeues the message after a pause. What the `with` functions return counts as a copy, so you can ack
/// it in place of the original.
class Envelope {
public:
    Envelope() = default;
    explicit Envelope(std::string body, Headers headers = {}, Properties properties = {})
        : content_{make_content(std::move(body), std::move(headers), std::move(properties))} {}
    /// The same for headers that are written in braces, as in `Envelope{body, {{"type", "Ping"}}}`. These save a copy.
    CONSOOMER_API explicit Envelope(std::string body, std::initializer_list<detail::MovableEntry> headers);
    CONSOOMER_API explicit Envelope(std::string body, std::initializer_list<detail::MovableEntry> headers,
                                    Properties properties);

    /// These references stay valid as long as the envelope or a copy of it exists.
    [[nodiscard]] const std::string& body() const noexcept { return content().body; }
    [[nodiscard]] const Headers& headers() const noexcept { return content().headers; }
    [[nodiscard]] const Properties& properties() const noexcept { return content().properties; }

    /// Returns the stamp of that type, or null if there is none. The pointer is valid as long as this envelope exists.
    template <class Stamp>
    [[nodiscard]] const Stamp* stamp() const noexcept {
        if constexpr (std::same_as<Stamp, ReceivedStamp>) {
            return delivery_ ? &delivery_->stamp : nullptr;
        } else if constexpr (std::same_as<Stamp, AmqpStamp>) {
            return amqp_.get();
        } else if constexpr (std::same_as<Stamp, DelayStamp>) {
            return delay_ ? &*delay_ : nullptr;
        } else {
            static_assert(std::same_as<Stamp, PriorityStamp>, "an Envelope has no stamp of this type");
            return priority_ ? &*priority_ : nullptr;
        }
    }

    /// Returns a copy that has this stamp, in place of any earlier one of the same type.
    [[nodiscard]] Envelope with(AmqpStamp stamp) const {
        return changed(&Envelope::amqp_, std::make_shared<const AmqpStamp>(std::move(stamp)));
    }
    [[nodiscard]] Envelope with(DelayStamp stamp) const { return changed(&Envelope::delay_, stamp); }
    [[nodiscard]] Envelope with(PriorityStamp stamp) const { return changed(&Envelope::priority_, stamp); }

    /// These return a copy with one part replaced. They copy the other parts, including the body.
    [[nodiscard]] Envelope with_body(std::string body) const {
        return changed(&Envelope::content_,
                       make_content(std::move(body), Headers(headers()), Properties(properties())));
    }
    [[nodiscard]] Envelope with_headers(Headers headers) const {
        return changed(&Envelope::content_,
                       make_content(std::string(body()), std::move(headers), Properties(properties())));
    }
    [[nodiscard]] Envelope with_header(std::string name, Field value) const {
        Headers all = headers();
        all.set(std::move(name), std::move(value));
        return with_headers(std::move(all));
    }
    [[nodiscard]] Envelope with_properties(Properties properties) const {
        Envelope copy =
            changed(&Envelope::content_, make_content(std::string(body()), Headers(headers()), std::move(properties)));
        copy.properties_as_received_ = false;
        return copy;
    }

private:
    friend struct detail::EnvelopeAccess;

    CONSOOMER_API static std::shared_ptr<const detail::Content> make_content(std::string&& body, Headers&& headers,
                                                                             Properties&& properties);
    CONSOOMER_API static const detail::Content& no_content() noexcept;

    template <class Member, class Value>
    [[nodiscard]] Envelope changed(Member Envelope::* member, Value value) const {
        Envelope copy = *this;
        copy.*member = std::move(value);
        return copy;
    }

    [[nodiscard]] const detail::Content& content() const noexcept { return content_ ? *content_ : no_content(); }

    std::shared_ptr<const detail::Content> content_;
    std::shared_ptr<detail::Delivery> delivery_;
    std::shared_ptr<const AmqpStamp> amqp_;
    std::optional<DelayStamp> delay_;
    std::optional<PriorityStamp> priority_;
    bool properties_as_received_ = false;
};

namespace detail {

/// How transports make received envelopes and recognise their own.
struct EnvelopeAccess {
    static Envelope received(std::shared_ptr<const Content> content, std::shared_ptr<Delivery> delivery) {
        Envelope envelope;
        envelope.content_ = std::move(content);
        envelope.delivery_ = std::move(delivery);
        envelope.properties_as_received_ = true;
        return envelope;
    }

    /// A copy with the same stamps and delivery.
    static Envelope with_content(const Envelope& envelope, Content content) {
        return envelope.changed(&Envelope::content_, std::make_shared<Content>(std::move(content)));
    }

    static Delivery* delivery(const Envelope& envelope) noexcept { return envelope.delivery_.get(); }
    static const std::shared_ptr<Delivery>& shared_delivery(const Envelope& envelope) noexcept {
        return envelope.delivery_;
    }
    static const std::shared_ptr<const Content>& content(const Envelope& envelope) noexcept {
        return envelope.content_;
    }
    static bool properties_as_received(const Envelope& envelope) noexcept { return envelope.properties_as_received_; }

    /// Makes this copy stop counting as a holder of its delivery.
    static void release_delivery(Envelope& envelope) noexcept { envelope.delivery_.reset(); }
};

} // namespace detail

} // namespace consoomer
