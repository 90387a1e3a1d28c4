// An input's lines are the values of these stamps in turn, and then a body. An empty line leaves its stamp out.

#include "fuzz_target.hpp"

#include "messenger/formats/formats.hpp"

#include <sstream>

namespace {

using namespace consoomer;
using namespace consoomer::detail::messaging;

Envelope message_from(const std::string& input) {
    std::istringstream lines{input};
    Headers headers{{"type", "Ping"}};
    std::string line;
    for (const char* name : {"RedeliveryStamp", "ErrorDetailsStamp", "SentToFailureTransportStamp", "DelayStamp",
                             "BusNameStamp", "OtherStamp"}) {
        if (std::getline(lines, line) && !line.empty()) {
            headers.set(std::string{R"(X-Message-Stamp-Symfony\Component\Messenger\Stamp\)"} + name, line);
        }
    }
    return Envelope{std::getline(lines, line) ? line : "{}", std::move(headers)};
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string input{data, data + size};
    const Envelope message = message_from(input);
    const MessageFormat& format = format_of(message);
    const messenger::History before = messenger::history_of(message);
    const Envelope fresh = messenger::with_fresh_count(message);
    expect(messenger::history_of(fresh).retry_count == 0, "a fresh count is zero");
    if (!format.why_undecodable(message).empty()) {
        return 0;
    }
    expect(format.why_undecodable(fresh).empty(), "a message with a fresh count is readable");
    expect(format.read(message).retry_count == before.retry_count, "both readers agree on the count");

    const FailedAttempt attempt{.error = {"Error", input}, .retry_count = before.retry_count, .transport = "async"};
    const Envelope failed = message.with_headers(format.for_parking(message, format, attempt).headers);
    const Envelope parked = message.with_headers(format.for_retry(failed, attempt, std::chrono::seconds{1}).headers);
    const std::string reason = format.why_undecodable(parked);
    expect(reason.empty(), "a stamped message is readable", reason);
    const messenger::History after = messenger::history_of(parked);
    expect(after.retry_count >= std::max<std::size_t>(before.retry_count, 1), "the count never falls");
    expect(after.error && after.error->exception_class == "Error", "the latest error is ours");
    return 0;
}
