#pragma once

#include <consoomer/export.hpp>

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

namespace consoomer {

/// The values of `Error::retryable()` and `Error::may_have_arrived()`.
struct ErrorTraits {
    bool retryable = false;
    bool may_have_arrived = false;
};

/// The base class of every exception that the library throws. Its text never contains a password.
class CONSOOMER_API Error : public std::runtime_error {
public:
    explicit Error(const std::string& message, ErrorTraits traits = {})
        : std::runtime_error{message}, traits_{traits} {}

    /// Whether the same call may succeed later, without any change on your side.
    [[nodiscard]] bool retryable() const noexcept { return traits_.retryable; }

    /// After a failed send: whether the broker may have the message anyway. If so, sending it again can duplicate it.
    [[nodiscard]] bool may_have_arrived() const noexcept { return traits_.may_have_arrived; }

private:
    ErrorTraits traits_;
};

/// A DSN, an option, a name, a header or a delay is wrong. Nothing was sent, and the transport can still be used.
class CONSOOMER_API InvalidArgument : public Error {
public:
    explicit InvalidArgument(const std::string& message) : Error{message} {}
};

/// The steps of opening a connection, in order. `established` means that the connection was already open.
enum class ConnectStage { lookup, tcp, tls, login, vhost, established };

/// A connection could not be opened within `connect_timeout`, was refused, or was lost.
class CONSOOMER_API ConnectionError : public Error {
public:
    explicit ConnectionError(const std::string& message, ConnectStage stage = ConnectStage::established,
                             ErrorTraits traits = {.retryable = true})
        : Error{message, traits}, stage_{stage} {}

    /// The step that failed.
    [[nodiscard]] ConnectStage stage() const noexcept { return stage_; }

private:
    ConnectStage stage_;
};

/// The broker refused an operation. The text quotes the broker's reason.
class CONSOOMER_API BrokerError : public Error {
public:
    BrokerError(const std::string& message, int reply_code, ErrorTraits traits = {})
        : Error{message, traits}, reply_code_{reply_code} {}

    /// The AMQP reply code, such as 404 or 406.
    [[nodiscard]] int reply_code() const noexcept { return reply_code_; }

private:
    int reply_code_;
};

/// A wait took too long: for a confirm, for a reply, or for earlier sends to make room.
class CONSOOMER_API Timeout : public Error {
public:
    explicit Timeout(const std::string& message, ErrorTraits traits = {.retryable = true}) : Error{message, traits} {}
};

/// The broker gave a message back, because no queue is bound to the exchange for its routing key.
class CONSOOMER_API Unroutable : public Error {
public:
    explicit Unroutable(const std::string& message, ErrorTraits traits = {}) : Error{message, traits} {}
};

/// A queue refused the message, usually because it is full. If the message was for several queues, the others may have
/// stored it.
class CONSOOMER_API Nacked : public Error {
public:
    explicit Nacked(const std::string& message, ErrorTraits traits = {.retryable = true, .may_have_arrived = true})
        : Error{message, traits} {}
};

/// The store of a claim check could not be reached, or refused a request. If a send throws this, nothing was sent.
class CONSOOMER_API StoreError : public Error {
public:
    explicit StoreError(const std::string& message, ErrorTraits traits = {.retryable = true})
        : Error{message, traits} {}
};

/// Throw this from a serializer or handler for a message that can never be read. The message is rejected.
class CONSOOMER_API DecodeError : public Error {
public:
    explicit DecodeError(const std::string& message) : Error{message} {}
};

namespace detail {

/// A handler that lets this pass has simply failed: unlike other `DecodeError`s, it is not about the message being
/// handled.
class CONSOOMER_API OtherMessageUnreadable : public DecodeError {
public:
    explicit OtherMessageUnreadable(const std::string& message) : DecodeError{message} {}
};

} // namespace detail

/// The reply to a request was too large or could not be read. It is a `DecodeError`, but if it leaves a handler, the
/// handler's own message is not rejected: that counts as an ordinary failure.
class CONSOOMER_API UnreadableReply : public detail::OtherMessageUnreadable {
public:
    explicit UnreadableReply(const std::string& message) : OtherMessageUnreadable{message} {}
};

/// Throw this from a `consume()` handler to reject the message. The broker passes it to the queue's dead-letter
/// exchange, or deletes it if there is none.
class CONSOOMER_API Reject : public Error {
public:
    explicit Reject(const std::string& reason = "rejected by the handler") : Error{reason} {}
};

/// Every attempt that the retry options allow has failed.
class CONSOOMER_API RetryExhausted : public Error {
public:
    RetryExhausted(const std::string& message, std::exception_ptr cause, ErrorTraits traits = {.retryable = true})
        : Error{message, traits}, cause_{std::move(cause)} {} // NOLINT(bugprone-throw-keyword-missing): stored

    /// The failure of the last attempt.
    [[nodiscard]] std::exception_ptr cause() const noexcept { return cause_; }

private:
    std::exception_ptr cause_;
};

/// The circuit breaker is open, so the call was not tried.
class CONSOOMER_API CircuitOpen : public Error {
public:
    explicit CircuitOpen(const std::string& message, ErrorTraits traits = {.retryable = true})
        : Error{message, traits} {}
};

/// The call stopped waiting, because its stop token was requested.
class CONSOOMER_API Cancelled : public Error {
public:
    explicit Cancelled(const std::string& message, ErrorTraits traits = {}) : Error{message, traits} {}
};

/// The transport has been closed.
class CONSOOMER_API Closed : public Error {
public:
    explicit Closed(const std::string& message, ErrorTraits traits = {}) : Error{message, traits} {}
};

} // namespace consoomer
