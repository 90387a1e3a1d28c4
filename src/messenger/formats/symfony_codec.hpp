#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/messenger/detail/typed.hpp>
#include <consoomer/messenger/stamps.hpp>

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// Symfony Messenger's JSON format. Symfony deletes what it cannot decode, so all that we write passes through here.
namespace consoomer::detail::messaging {

// Symfony has no stamp for these, and fails on a stamp whose class it lacks.
inline constexpr std::string_view original_queue_header = "X-Consoomer-Original-Queue";
inline constexpr std::string_view crashes_header = "X-Consoomer-Crashes";
// These describe an undecodable message, whose stamps may be the very thing that is wrong and so stay as they are.
inline constexpr std::string_view original_transport_header = "X-Consoomer-Original-Transport";
inline constexpr std::string_view undecodable_header = "X-Consoomer-Undecodable";
// Marks a parked message whose headers and properties no transport would take, and which are in its body instead.
inline constexpr std::string_view packed_header = "X-Consoomer-Packed";

inline constexpr std::size_t longest_error_text = 4000;

using WallTime = std::chrono::system_clock::time_point;

/// The body of a message of that type. Throws `InvalidArgument` for a value that PHP would not read back.
std::string encode_body(const nlohmann::json& message, std::string_view type);

/// The message for `handler`, or null if it takes raw envelopes. Throws `DecodeError`.
std::shared_ptr<const void> decode_body(const std::string& body, const Handler& handler);

/// What the worker needs of every message's headers.
struct Label {
    /// It points into the headers.
    std::string_view type{};
    std::size_t retry_count = 0;
};

/// Throws `DecodeError` if the type is missing or a stamp is malformed.
Label read_label(const Headers& headers);

/// Why Symfony could not decode the envelope, whatever its classes are; empty if it could.
std::string why_undecodable(const Envelope& envelope);

/// Valid UTF-8 of at most `longest` bytes, cut at a character boundary.
std::string clipped_text(std::string_view text, std::size_t longest);

/// Unless the headers name a bus already.
void stamp_bus_name(Headers& headers, const std::string& name);

// Each appends to a stamp's list, which stays bounded in entries and in bytes.
void stamp_delay(Headers& headers, std::chrono::milliseconds delay);
void stamp_redelivery(Headers& headers, std::size_t retry_count, WallTime now);
void stamp_error(Headers& headers, const messenger::ErrorDetails& error);
void stamp_sent_to_failure(Headers& headers, const std::string& transport);

/// Cuts the history of errors until the headers fit what any sender may give a broker. Where the other headers leave
/// no room, a short form of the latest error stays.
void fit_errors(Headers& headers);

/// The routing key that a received or stored message was first sent with, if it is known.
std::optional<std::string> first_routing_key(const Envelope& envelope);

/// One line of JSON with the message's headers, properties and routing key, whatever they hold.
std::string packed_metadata(const Envelope& envelope);

/// The headers without what the broker added or would act on twice, and without our count of crashes.
Headers resendable_headers(const Envelope& envelope);

} // namespace consoomer::detail::messaging
