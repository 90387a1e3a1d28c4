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

/// Tells you how one `Transport::send_async()` ended. It can be moved but not copied, and is for one thread at a time.
/// It may outlive the transport.
///
/// Destroying it does not cancel the send. If the send fails and nobody waited for it, the failure is logged and passed
/// to `Events::send_failed`. The next `flush_all()`, or the sending thread's next `flush()`, also throws it.
class CONSOOMER_API Confirmation {
public:
    Confirmation(Confirmation&& other) noexcept = default;
    Confirmation& operator=(Confirmation&& other) noexcept;
    ~Confirmation();

    /// Blocks until the broker has confirmed the message, or throws what `send()` would have thrown. You can call it
    /// again. If `stop` is requested it throws `Cancelled`, and the send goes on.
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

/// Gives you the reply to one `Transport::request_async()`. It can be moved but not copied, and is for one thread at a
/// time. It may outlive the transport. A reply that arrives after the timeout, or after this object was destroyed, is
/// discarded.
class CONSOOMER_API PendingReply {
public:
    PendingReply(PendingReply&& other) noexcept = default;
    PendingReply& operator=(PendingReply&& other) noexcept;
    ~PendingReply();

    /// Blocks until the reply has arrived, or throws what `request()` would have thrown. You can call it again. If
    /// `stop` is requested it throws `Cancelled`, and the request stays open.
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
