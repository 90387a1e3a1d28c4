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

/// What PHP would read as another type than we meant, or null.
const char* unreadable_number(const Json& value) {
    if (value.is_number_float() && !std::isfinite(value.get<double>())) {
        return "a number that is not finite";
    }
    if (value.is_number_unsigned() && !std::in_range<std::int64_t>(value.get<std::uint64_t>())) {
        return "an integer above 2^63-1";
    }
    if (value.is_structured()) {
        for (const Json& child : value) {
            if (const char* problem = unreadable_number(child)) {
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
bool wants_object(const Handler& handler, const Json& message, const std::vector<Json*>& places) {
    set_all(places, Json::binary({}));
    try {
        handler.decode(message);
    } catch (const Json::type_error& error) {
        return wanted_object_instead_of(error, "binary");
    } catch (const std::exception&) {
    }
    return false;
}

/// PHP writes an empty map as `[]`. Only the user's `from_json` knows which empty lists are maps, so ask it.
std::shared_ptr<const void> decode_with_empty_maps(const Handler& handler, Json& message, std::size_t body_size) {
    constexpr std::size_t bytes_to_probe = std::size_t{64} << 20U;
    std::size_t probes_left = std::clamp<std::size_t>(bytes_to_probe / body_size, 16, 4096);
    EmptyLists lists;
    for (bool first = true;; first = false) {
        try {
            return handler.decode(message);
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
                const bool is_map = wants_object(handler, message, entry.second);
                set_all(entry.second, is_map ? Json::object() : Json::array());
                return is_map;
            });
            if (mended == 0) {
                throw;
            }
        }
    }
}

} // namespace

std::string encode_body(const Json& message, std::string_view type) {
    const auto refusal = [type](const std::string& reason) {
        return InvalidArgument{"cannot dispatch this " + in_quotes(type) + ", which PHP could not read: " + reason};
    };
    if (message.is_null()) { // what the `to_json` of a type with no fields leaves
        return "{}";
    }
    if (!message.is_object()) {
        throw refusal(std::string{"its to_json must give an object, not "} + message.type_name());
    }
    if (!nests_within(message, php_json_depth - 1)) {
        throw refusal("it nests deeper than 511 levels");
    }
    if (const char* problem = unreadable_number(message)) {
        throw refusal(std::string{"it holds "} + problem);
    }
    try {
        return message.dump();
    } catch (const Json::type_error&) {
        throw refusal("it holds text that is not UTF-8; encode binary data, in base64 for instance");
    }
}

std::shared_ptr<const void> decode_body(const std::string& body, const Handler& handler) {
    const auto not_json = [] { return DecodeError{"the body is not a JSON object"}; };
    if (!handler.decode) {
        if (!parses_like_php(body, "{[")) {
            throw not_json();
        }
        return nullptr;
    }
    JsonDocument message = parse_like_php(body, "{[");
    if (message.value.is_discarded()) {
        throw not_json();
    }
    try {
        return decode_with_empty_maps(handler, message.value, body.size());
    } catch (const std::bad_alloc&) {
        throw;
    } catch (const std::exception& error) {
        throw DecodeError{std::string{"the body does not fit its C++ type: "} + error.what()};
    }
}

} // namespace consoomer::detail::messaging
