#pragma once

#include <map>
#include <string>

namespace consoomer::messenger {

/// A received CloudEvent, the same in the binary and the structured mode. The attributes have the specification's names
/// and their canonical text: `true`, `5`, a time in RFC 3339, bytes in base64. One that is not set is empty.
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
    /// The payload, as the body of the binary mode holds it.
    std::string data{};

    bool operator==(const CloudEvent&) const = default;
};

} // namespace consoomer::messenger
