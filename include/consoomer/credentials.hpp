#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/export.hpp>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace consoomer {

struct ConnectionOptions;

/// The user and the secret that a connection logs in with. docs/credentials.md shows how to change and renew them.
struct Credentials {
    /// If it is empty, `ConnectionOptions::user` is used.
    std::string user{};
    /// A password, or an OAuth 2 token.
    std::string password{};
    /// When a token expires, so that open connections can renew it in time. The default is the `exp` claim, if the
    /// password is a JSON Web Token.
    std::optional<std::chrono::system_clock::time_point> expires_at{};
};

/// Tells a `CredentialsCallback` why it is called, and how long it has.
struct CredentialsRequest {
    enum class Reason {
        /// A connection is being opened.
        connect,
        /// The broker refused the last credentials, so do not answer from a cache.
        refused,
        /// The token of an open connection has used up half of the time that it had left.
        renew,
    };

    Reason reason = Reason::connect;
    /// An answer that comes after this time is not used.
    Clock::time_point deadline = (Clock::time_point::max)();
};

/// Holds a function that supplies credentials: `Credentials()` or `Credentials(const CredentialsRequest&)`. Copies
/// share that function, and compare equal.
///
/// It is thread-safe. The function is called by one thread at a time, unless a call passes its deadline: the next call
/// does not wait for that one.
class CONSOOMER_API CredentialsCallback {
public:
    using Function = std::function<Credentials(const CredentialsRequest&)>;

    CredentialsCallback() = default;

    template <class Callable>
        requires(!std::is_same_v<Callable, CredentialsCallback> &&
                 std::is_invocable_r_v<Credentials, Callable&, const CredentialsRequest&>)
    CredentialsCallback(Callable callable) : state_{share(std::move(callable))} {}

    template <class Callable>
        requires(std::is_invocable_r_v<Credentials, Callable&> &&
                 !std::is_invocable_v<Callable&, const CredentialsRequest&>)
    CredentialsCallback(Callable callable)
        : state_{share([held = std::move(callable)](const CredentialsRequest&) mutable { return held(); })} {}

    /// Calls the function, and lets its exceptions pass. Throws `Timeout` if an earlier call is still running at the
    /// deadline, and `InvalidArgument` if there is no function.
    Credentials operator()(const CredentialsRequest& request) const;

    explicit operator bool() const noexcept { return state_ != nullptr; }
    bool operator==(const CredentialsCallback&) const = default;

private:
    struct State;
    static std::shared_ptr<State> share(Function function);

    std::shared_ptr<State> state_;
};

/// Returns what a connection with these options would log in with now. It can block, because it calls their callback or
/// reads their `password_file` on this thread. A failure is thrown as an `Error`, which is retryable if the callback
/// threw a retryable one.
[[nodiscard]] CONSOOMER_API Credentials credentials_of(const ConnectionOptions& options,
                                                       const CredentialsRequest& request = {});

} // namespace consoomer
