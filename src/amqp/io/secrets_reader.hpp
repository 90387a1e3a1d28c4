#pragma once

#include "background_call.hpp"
#include "byte_stream.hpp"

#include <consoomer/options.hpp>

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

namespace consoomer::detail {

/// What one attempt to connect needs from files and from the program.
struct Secrets {
    Credentials credentials{};
    /// Null without TLS, and for a renewal.
    std::shared_ptr<const TlsContext> tls{};
    /// Why there are no credentials.
    std::optional<ErrorValue> failure{};
};

/// Reads a session's secrets off the loop, since files and the program's callback can block.
class SecretsReader : public std::enable_shared_from_this<SecretsReader> {
public:
    using Done = std::function<void(const Secrets&)>;

    SecretsReader(ConnectionOptions options, TlsOptions tls) : options_{std::move(options)}, tls_{std::move(tls)} {}

    /// On the loop. `done` is the continuation of `call`.
    void read(BackgroundCall& call, const CredentialsRequest& request, const Done& done);
    /// From off the loop: waits for the reads that have not passed their own deadline, since a callback may use objects
    /// that go after the transport.
    void await_reads(Clock::time_point deadline, const std::stop_token& stop);

    /// On the loop: whether a connection of the session has ever logged in, which shows that the settings are right.
    [[nodiscard]] bool have_worked() const noexcept { return have_worked_; }
    void note_login() noexcept { have_worked_ = true; }

private:
    /// Counts a read until the result goes. Null if too many are stuck.
    [[nodiscard]] std::shared_ptr<void> begin_read(Clock::time_point deadline);
    [[nodiscard]] Secrets read_here(const CredentialsRequest& request) const;

    const ConnectionOptions options_;
    const TlsOptions tls_;
    bool have_worked_ = false;
    std::mutex mutex_;
    std::condition_variable read_ended_;
    /// Of the reads that run.
    std::list<Clock::time_point> deadlines_;
};

} // namespace consoomer::detail
