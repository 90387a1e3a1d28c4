#pragma once

#include <consoomer/credentials.hpp>
#include <consoomer/duration.hpp>

#include <algorithm>
#include <chrono>
#include <optional>

namespace consoomer::detail {

/// How long a refused login still counts as an outage. The time starts with the first refusal since the last login.
class RefusalWindow {
public:
    explicit RefusalWindow(Duration length) noexcept : length_{length} {}

    /// Notes a refusal, and says whether to try again.
    [[nodiscard]] bool allows_retry(Clock::time_point now) {
        ends_ = ends_.value_or(deadline_after(length_, now));
        return now < *ends_;
    }
    void on_login() noexcept { ends_.reset(); }

    [[nodiscard]] Duration length() const noexcept { return length_; }

private:
    Duration length_;
    std::optional<Clock::time_point> ends_;
};

/// How long to wait before asking for a token's successor. A source that has none yet is so asked ever more often. The
/// upper bound allows for a machine that sleeps or sets its clock.
inline Duration renewal_pause(std::chrono::system_clock::time_point expiry, std::chrono::system_clock::time_point now) {
    if (expiry <= now) {
        return std::chrono::seconds{5};
    }
    return std::clamp<Duration>(std::chrono::duration_cast<Duration>(expiry - now) / 2, std::chrono::milliseconds{250},
                                std::chrono::hours{1});
}

/// The broker closes the connection for a token that it refuses, so one that is plainly worse is not sent: an older one
/// that has ended, or a file's content that is no token.
inline bool is_worth_sending(const Credentials& next, const Credentials& current, bool from_file,
                             std::chrono::system_clock::time_point now) {
    if (next.password == current.password || next.password.empty()) {
        return false;
    }
    return next.expires_at ? *next.expires_at > now || next.expires_at > current.expires_at : !from_file;
}

} // namespace consoomer::detail
