#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>

#include <memory>
#include <stop_token>

namespace consoomer {

namespace detail {
class Sender;
struct Publish;
struct PendingRequest;
} // namespace detail

/// The outcome of one `send_async()`. Move-only, for one thread at a time; it may outlive the transport.
///
/// Dropping it does not cancel the send. A failure that nobody waited for is logged, given to `Events::send_failed`
/// and thrown by the next `flush_all()`, or the sending thread's next `flush()`.
class CONSOOMER_API Confirmation {
public:
    Confirmation(Confirmation&& other) noexcept = default;
    Confirmation& operator=(Confirmation&& other) noexcept;
    ~Confirmation();

    /// Blocks until the broker has the message, or throws what `send()` would. It can be called again.
    /// On `stop` it throws `Cancelled`, and the send goes on.
    void wait(const std::stop_token& stop = {}) const;

    /// Whether `wait()` would end at once.
    [[nodiscard]] bool ready() const;

private:
    friend class detail::Sender;
    Confirmation(std::shared_ptr<detail::Sender> sender, std::shared_ptr<detail::Publish> publish) noexcept;
    void release() noexcept;

    std::shared_ptr<detail::Sender> sender_;
    std::shared_ptr<detail::Publish> publish_;
};

/// The answer to one `request_async()`. Move-only, for one thread at a time; it may outlive the transport.
/// Once it is dropped or its timeout has passed, the reply is discarded.
class CONSOOMER_API PendingReply {
public:
    PendingReply(PendingReply&& other) noexcept = default;
    PendingReply& operator=(PendingReply&& other) noexcept;
    ~PendingReply();

    /// Blocks until the reply is here, or throws what `request()` would. It can be called again.
    /// On `stop` it throws `Cancelled`, and the call stays open.
    [[nodiscard]] Envelope wait(const std::stop_token& stop = {}) const;

    /// Whether `wait()` would end at once.
    [[nodiscard]] bool ready() const;

private:
    friend class detail::Sender;
    PendingReply(std::shared_ptr<detail::Sender> sender, std::shared_ptr<detail::PendingRequest> call) noexcept;
    void release() noexcept;

    std::shared_ptr<detail::Sender> sender_;
    std::shared_ptr<detail::PendingRequest> call_;
};

} // namespace consoomer
