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

/// What a connection logs in with. docs/credentials.md describes how they are changed and renewed.
struct Credentials {
    /// If empty, `ConnectionOptions::user`.
    std::string user{};
    /// A password, or an OAuth 2 token.
    std::string password{};
    /// When a token ends, so that open connections renew it before. If not given, the `exp` claim of a JSON Web Token.
    std::optional<std::chrono::system_clock::time_point> expires_at{};
};

struct CredentialsRequest {
    enum class Reason {
        connect,
        /// The broker has refused the last ones, so a cache should be passed over.
        refused,
        /// The token of an open connection has passed half of the time that it had left.
        renew,
    };

    Reason reason = Reason::connect;
    /// A later answer is not used.
    Clock::time_point deadline = Clock::time_point::max();
};

/// Holds a function `Credentials()` or `Credentials(const CredentialsRequest&)`. Copies share that function and are
/// equal. Thread-safe: calls come one at a time, except that one which has passed its deadline is not waited for.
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

    /// Throws what the function throws, `Timeout` if an earlier call runs until the deadline, and `InvalidArgument` if
    /// there is no function.
    Credentials operator()(const CredentialsRequest& request) const;

    explicit operator bool() const noexcept { return state_ != nullptr; }
    bool operator==(const CredentialsCallback&) const = default;

private:
    struct State;
    static std::shared_ptr<State> share(Function function);

    std::shared_ptr<State> state_;
};

/// What a connection with these options would log in with now. It calls their callback or reads their `password_file`
/// on this thread, so it can block. Throws an `Error`, which is retryable if the callback threw one that is.
[[nodiscard]] CONSOOMER_API Credentials credentials_of(const ConnectionOptions& options,
                                                       const CredentialsRequest& request = {});

} // namespace consoomer
