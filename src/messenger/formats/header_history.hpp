#pragma once

#include "message_format.hpp"

namespace consoomer::detail::messaging {

/// What the plain format and CloudEvents share: a message's history is a few headers that any language can read.
class HeaderHistoryFormat : public MessageFormat {
public:
    [[nodiscard]] messenger::History history(const Envelope& envelope) const override;
    [[nodiscard]] std::string why_undecodable(const Envelope& envelope) const override;
    [[nodiscard]] bool backend_can_read_type() const override { return false; }
    void check_sendable(const Envelope& envelope, std::string_view transport) const override;

    [[nodiscard]] Content for_retry(const Envelope& envelope, const FailedAttempt& attempt,
                                    std::chrono::milliseconds delay) const override;
    [[nodiscard]] Content for_deferral(const Envelope& envelope, std::chrono::milliseconds delay) const override;
    /// It adds the history to what `for_forwarding` gives.
    [[nodiscard]] Content for_parking(const Envelope& envelope, const MessageFormat& from,
                                      const FailedAttempt& attempt) const override;
};

std::size_t retry_count_in(const Headers& headers);
bool has_header_history(const Headers& headers);
/// Lays what those headers say over `history`.
void read_header_history(const Headers& headers, messenger::History& history);
/// So that `origin_in` and `read_header_history` find it.
void write_header_history(Headers& headers, const messenger::History& history);
/// Leaves only the last error, if there is room for it.
void reset_header_history(Headers& headers);
void erase_header_history(Headers& headers);

} // namespace consoomer::detail::messaging
