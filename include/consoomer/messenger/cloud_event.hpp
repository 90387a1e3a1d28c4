#pragma once

#include <map>
#include <string>

namespace consoomer::messenger {

/// The attributes and the data of a received CloudEvent, whether it came in the binary or the structured mode. The
/// fields have the names that the specification gives them. Each value is in its standard text form, such as `true`,
/// `5`, a time in RFC 3339, or bytes in base64. An attribute that is not set is empty.
struct CloudEvent {
    std::string id{};
    std::string source{};
    std::string type{};
    std::string specversion{};
    std::string subject{};
    std::string time{};
    std::string datacontenttype{};
    std::string dataschema{};
    /// All other attributes, by their names in lower case.
    std::map<std::string, std::string> extensions{};
    /// The payload, as it would be in the body of a message in the binary mode.
    std::string data{};

    bool operator==(const CloudEvent&) const = default;
};

} // namespace consoomer::messenger
