#pragma once

#include "php_document.hpp"

namespace consoomer::detail::messaging {

/// Whether the body starts as one of Symfony's PhpSerializer does.
bool is_php_envelope(std::string_view body);

/// Symfony's Envelope object, as it is in the body of a message, with stamps that can be changed.
class PhpEnvelope {
public:
    /// Throws `DecodeError`.
    explicit PhpEnvelope(std::string_view body);

    /// The body for a serialized message object, with no stamps.
    static std::string body_around(std::string_view message);

    [[nodiscard]] const PhpDocument& document() const { return document_; }
    /// An object, or an enum's case.
    [[nodiscard]] const PhpValue& message() const { return document_.resolved(*message_); }

    // `name` is a class in Symfony's namespace of stamps.

    /// Those that the body came with and still has, the oldest first.
    [[nodiscard]] std::vector<const PhpValue*> stamps(std::string_view name) const;
    /// Each property is a name and a serialized value. As in Symfony, the first stamp and the latest nine stay.
    void add(std::string_view name, const std::vector<std::pair<std::string_view, std::string>>& properties);
    /// Whether there were any.
    bool remove(std::string_view name);

    /// With the stamps as they are now. To PHP, nothing else has changed.
    [[nodiscard]] std::string body() const;

private:
    struct Stamp {
        /// Null for one that was added.
        const PhpValue* original = nullptr;
        std::string added{};
    };
    struct StampList {
        std::string class_name;
        std::vector<Stamp> stamps{};
    };
    class Renumberer;

    [[nodiscard]] std::optional<std::string> renumbered() const;
    [[nodiscard]] std::string with_stamps_appended() const;

    PhpDocument document_;
    const PhpValue* message_ = nullptr;
    std::vector<StampList> lists_;
};

} // namespace consoomer::detail::messaging
