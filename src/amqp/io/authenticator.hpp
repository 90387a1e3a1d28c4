#pragma once

#include "secrets_reader.hpp"

#include <consoomer/detail/protocol/login_policy.hpp>

#include <functional>
#include <optional>
#include <string>

namespace consoomer::detail {

/// One connection's secrets: it gets them for each attempt, judges a refusal, and renews a token while the connection
/// is open. For use on the loop.
class Authenticator {
public:
    /// `changed` says whether the credentials differ from those of the last attempt.
    using Prepared = std::function<void(const std::optional<ErrorValue>& failure, bool changed)>;
    /// Sends a token on the open connection. False if it does not fit a frame.
    using SendToken = std::function<bool(const std::string&)>;

    /// All must outlive it.
    Authenticator(EventLoop& loop, SecretsReader& reader, const ConnectionOptions& options, const TlsOptions& tls);

    /// Gets the secrets for an attempt. `done` runs at once if there is nothing to read.
    void prepare(Clock::time_point deadline, const Prepared& done);
    [[nodiscard]] const Credentials& credentials() const noexcept { return credentials_; }
    [[nodiscard]] const std::shared_ptr<const TlsContext>& tls_context() const noexcept { return tls_context_; }

    /// Notes that the broker refused the credentials, and says whether asking again could give others.
    [[nodiscard]] bool note_refusal();
    /// The failure of a whole attempt, made retryable while secrets may be in the middle of a change.
    [[nodiscard]] ErrorValue judged(ErrorValue failure);

    void on_logged_in(SendToken send_token);
    void on_token_accepted();
    /// Whether the broker's refusal on the open connection is about the token, so that a new login can cure it.
    [[nodiscard]] bool blames_token(int reply_code, std::string_view text) const;

    /// Ends a `prepare` without its callback, and the renewals.
    void cancel() noexcept;

private:
    void read(CredentialsRequest request, const SecretsReader::Done& done);
    [[nodiscard]] bool may_be_rotation(const ErrorValue& failure) const;
    void schedule_renewal();
    void renew_with(const Secrets& secrets);
    void warn_once(const std::string& problem);

    EventLoop* loop_;
    SecretsReader* reader_;
    const ConnectionOptions* options_;
    const TlsOptions* tls_;
    Credentials credentials_;
    std::shared_ptr<const TlsContext> tls_context_;
    std::optional<BackgroundCall> reading_;
    /// The deadline of a read, or else the next renewal.
    Timer timer_;
    RefusalWindow refusals_;
    /// Since the last login.
    bool refused_ = false;
    SendToken send_token_;
    std::size_t unanswered_tokens_ = 0;
    std::string last_warning_;
};

} // namespace consoomer::detail
