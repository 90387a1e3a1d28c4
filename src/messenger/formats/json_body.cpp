#include "json_body.hpp"

#include "php_json.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/errors.hpp>

#include <cmath>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {

namespace {

using Json = nlohmann::json;

/// What would be read as another type than we meant, or null.
const char* unreadable_number(const Json& value, bool signed_only) {
    if (value.is_number_float() && !std::isfinite(value.get<double>())) {
        return "a number that is not finite";
    }
    if (signed_only && value.is_number_unsigned() && !std::in_range<std::int64_t>(value.get<std::uint64_t>())) {
        return "an integer above 2^63-1";
    }
    if (value.is_structured()) {
        for (const Json& child : value) {
            if (const char* problem = unreadable_number(child, signed_only)) {
                return problem;
            }
        }
    }
    return nullptr;
}

/// Empty lists by the number of their path, in which all elements of a list count as one, since they share a C++ type.
using EmptyLists = std::map<std::size_t, std::vector<Json*>>;
/// From a path's number and a key, to the number of the longer path.
using PathNumbers = std::map<std::pair<std::size_t, std::string_view>, std::size_t>;

void find_empty_lists(Json& value, std::size_t path, PathNumbers& paths, EmptyLists& found) {
    if (value.is_array() && value.empty()) {
        found[path].push_back(&value);
    } else if (value.is_structured()) {
        for (auto child = value.begin(); child != value.end(); ++child) {
            if (child->is_structured()) {
                const std::string_view key = value.is_object() ? std::string_view{child.key()} : std::string_view{};
                find_empty_lists(*child, paths.try_emplace({path, key}, paths.size() + 1).first->second, paths, found);
            }
        }
    }
}

void set_all(const std::vector<Json*>& places, const Json& value) {
    for (Json* place : places) {
        *place = value;
    }
}

bool wanted_object_instead_of(const Json::type_error& error, std::string_view type_name) {
    const std::string_view text = error.what();
    return text.ends_with(type_name) &&
           (text.find("must be object") != std::string_view::npos || text.find("cannot use") != std::string_view::npos);
}

/// Puts a binary value, which no parsed text holds, in those places, to see whether the decoder wants an object there.
bool wants_object(const JsonDecoder& decoder, const Json& message, const std::vector<Json*>& places) {
    set_all(places, Json::binary({}));
    try {
        decoder(message);
    } catch (const Json::type_error& error) {
        return wanted_object_instead_of(error, "binary");
    } catch (const std::exception&) {
    }
    return false;
}

/// PHP writes an empty map as `[]`. Only the user's `from_json` knows which empty lists are maps, so ask it.
std::shared_ptr<const void> decode_with_empty_maps(const JsonDecoder& decoder, Json& message, std::size_t body_size) {
    constexpr std::size_t bytes_to_probe = std::size_t{64} << 20U;
    std::size_t probes_left = std::clamp<std::size_t>(bytes_to_probe / body_size, 16, 4096);
    EmptyLists lists;
    for (bool first = true;; first = false) {
        try {
            return decoder(message);
        } catch (const Json::type_error& error) {
            if (!wanted_object_instead_of(error, "array")) {
                throw;
            }
            if (first) {
                PathNumbers paths;
                find_empty_lists(message, 0, paths, lists);
            }
            const auto mended = std::erase_if(lists, [&](const auto& entry) {
                if (probes_left == 0) {
                    return false;
                }
                --probes_left;
                const bool is_map = wants_object(decoder, message, entry.second);
                set_all(entry.second, is_map ? Json::object() : Json::array());
                return is_map;
            });
            if (mended == 0) {
                throw;
            }
        }
    }
}

std::string checked_dump(const Json& message, bool signed_only) {
    if (message.is_null()) { // what the `to_json` of a type with no fields leaves
        return "{}";
    }
    if (!nests_within(message, php_json_depth - 1)) {
        throw InvalidArgument{"it nests deeper than 511 levels"};
    }
    if (const char* problem = unreadable_number(message, signed_only)) {
        throw InvalidArgument{std::string{"it holds "} + problem};
    }
    try {
        return message.dump();
    } catch (const Json::type_error&) {
        throw InvalidArgument{"it holds text that is not UTF-8; encode binary data, in base64 for instance"};
    }
}

/// Runs the user's code, whose every failure but a lack of memory is the message's fault.
template <class Decode>
std::shared_ptr<const void> blaming_the_body(Decode decode) {
    try {
        return decode();
    } catch (const std::bad_alloc&) {
        throw;
    } catch (const std::exception& error) {
        throw DecodeError{std::string{"the body does not fit its C++ type: "} + error.what()};
    } catch (...) {
        throw DecodeError{
            "the body does not fit its C++ type, whose decoder threw something that is not a std::exception"};
    }
}

std::shared_ptr<const void> decode_parsed(std::string_view text, const JsonDecoder& decoder, std::string_view brackets,
                                          const char* otherwise) {
    JsonDocument message = parse_like_php(text, brackets);
    if (message.value.is_discarded()) {
        throw DecodeError{otherwise};
    }
    return decode_value(message.value, decoder, text.size());
}

} // namespace

std::shared_ptr<const void> decode_value(Json& value, const JsonDecoder& decoder, std::size_t body_size) {
    return blaming_the_body([&] { return decode_with_empty_maps(decoder, value, body_size); });
}

std::string encode_json(const Json& value) {
    return checked_dump(value, false);
}

std::shared_ptr<const void> decode_json(std::string_view text, const JsonDecoder& decoder) {
    return decode_parsed(text, decoder, {}, "the body is not JSON, or nests deeper than 511 levels");
}

std::shared_ptr<const void> decode_payload(std::string_view body, const Handler& handler) {
    if (handler.codec) {
        return blaming_the_body([&] { return handler.codec->decode(body); });
    }
    return handler.decode ? decode_json(body, handler.decode) : nullptr;
}

std::string encode_body(const Dispatch& dispatch) {
    try {
        const Json* message = dispatch.message;
        if (message == nullptr) {
            if (!parses_like_php(dispatch.encoded, "{")) {
                throw InvalidArgument{"its codec must give a JSON object, unless the transport has another format"};
            }
            return std::string{dispatch.encoded};
        }
        if (!message->is_null() && !message->is_object()) {
            throw InvalidArgument{std::string{"its to_json must give an object, not "} + message->type_name()};
        }
        return checked_dump(*message, true);
    } catch (const InvalidArgument& error) {
        throw InvalidArgument{"cannot dispatch this " + in_quotes(dispatch.type) +
                              ", which PHP could not read: " + error.what()};
    }
}

std::shared_ptr<const void> decode_body(std::string_view body, const Handler& handler) {
    constexpr const char* not_json = "the body is not a JSON object";
    if (handler.decode && !handler.codec) {
        return decode_parsed(body, handler.decode, "{[", not_json);
    }
    if (!parses_like_php(body, "{[")) {
        throw DecodeError{not_json};
    }
    return decode_payload(body, handler);
}

} // namespace consoomer::detail::messaging
