// An input is what follows the class name in a serialized Envelope, before its quotes and backslashes are escaped.

#include "fuzz_target.hpp"

#include "messenger/formats/formats.hpp"

#include <nlohmann/json.hpp>

namespace {

using namespace consoomer;
using namespace consoomer::detail::messaging;

Envelope message_from(std::string_view input) {
    std::string body = R"(O:36:\"Symfony\\Component\\Messenger\\Envelope\")";
    for (const char c : input) {
        body.append(c == '\\' ? 2 : 1, c);
    }
    return Envelope{std::move(body)};
}

std::optional<std::string> json_of(const Envelope& message) {
    try {
        return messenger::php::message_as_json(message);
    } catch (const DecodeError&) {
        return std::nullopt;
    }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string input{data, data + size};
    const Envelope message = message_from(input);
    const MessageFormat& format = format_of(message);
    const messenger::History before = messenger::history_of(message);
    if (!format.why_undecodable(message).empty()) {
        return 0;
    }
    const auto json = json_of(message);
    if (json) {
        expect(nlohmann::json::accept(*json), "the message's JSON is valid", *json);
        const Handler handler{.decode = [](const nlohmann::json&) { return nullptr; }};
        static_cast<void>(format.decode(message, handler));
    }

    const FailedAttempt attempt{.error = {"Error", input}, .retry_count = before.retry_count, .transport = "async"};
    const Envelope parked{format.for_parking(message, format, attempt).body};
    const Envelope retried{format.for_retry(parked, attempt, std::chrono::seconds{1}).body};
    const Envelope fresh = messenger::with_fresh_count(retried);
    for (const Envelope& changed : {parked, retried, fresh}) {
        const std::string reason = format.why_undecodable(changed);
        expect(reason.empty(), "a stamped message is readable", reason);
        expect(format.type_of(changed) == before.type, "the type stays");
        expect(!json || json_of(changed) == json, "the message stays as it was", changed.body());
    }
    const messenger::History after = messenger::history_of(retried);
    expect(after.retry_count == before.retry_count + 1 || after.retry_count > (1ULL << 62U), "the count goes up");
    expect(after.error && after.error->exception_class == "Error", "the latest error is ours");
    const messenger::History anew = messenger::history_of(fresh);
    expect(anew.retry_count == 0 && anew.original_transport.empty(), "a fresh count is zero");
    return 0;
}
