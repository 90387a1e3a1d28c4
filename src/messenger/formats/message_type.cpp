#include "message_type.hpp"

#include "resending.hpp"

#include <consoomer/errors.hpp>

#include <new>

namespace consoomer::detail::messaging {

std::string given_type(const messenger::TypeFrom& type_from, const Envelope& envelope) {
    std::string type;
    try {
        type = type_from ? type_from(envelope) : std::string{};
    } catch (const std::bad_alloc&) {
        throw;
    } catch (const std::exception& error) {
        throw DecodeError{std::string{"type_from found no type: "} + error.what()};
    } catch (...) {
        throw DecodeError{"type_from threw something that is not a std::exception"};
    }
    if (type.empty()) {
        type = envelope.headers().text(recorded_type_header).value_or("");
    }
    return type;
}

std::string given_type_if_any(const messenger::TypeFrom& type_from, const Envelope& envelope) {
    try {
        return given_type(type_from, envelope);
    } catch (const DecodeError&) {
        return {};
    }
}

Headers headers_with_type(const Envelope& envelope, const std::string& type) {
    Headers headers = resendable_headers(envelope);
    const auto& property = envelope.properties().type;
    const auto header = headers.text("type");
    const bool evident = (property || header) && property.value_or(type) == type && header.value_or(type) == type &&
                         !headers.contains(recorded_type_header);
    if (!evident && !type.empty()) {
        headers.set(std::string{recorded_type_header}, type);
    }
    return headers;
}

} // namespace consoomer::detail::messaging
