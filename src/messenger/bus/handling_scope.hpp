#pragma once

#include "messenger/formats/formats.hpp"

#include <exception>
#include <utility>

namespace consoomer::detail::messaging {

/// Lives while a worker's thread handles one message, to tell the errors about that message from those that its
/// handler met with another. Those keep their type, which the handler may want to catch.
class HandlingScope {
public:
    explicit HandlingScope(const Envelope& message) : message_{message}, outer_{std::exchange(current(), this)} {}
    HandlingScope(const HandlingScope&) = delete;
    HandlingScope& operator=(const HandlingScope&) = delete;
    ~HandlingScope() { current() = outer_; }

    /// From a catch block: what was caught is about a message other than the one being handled, if any is.
    static void blame_another() noexcept {
        if (current() != nullptr) {
            current()->about_another_ = std::current_exception();
        }
    }

    /// Whether the envelope holds the message that this thread is handling.
    [[nodiscard]] static bool is_handling(const Envelope& envelope) {
        return current() != nullptr && current()->message_.body() == envelope.body() &&
               format_of(current()->message_).type_of(current()->message_) == format_of(envelope).type_of(envelope);
    }

    [[nodiscard]] bool is_about_another(const std::exception_ptr& error) const noexcept {
        return error == about_another_;
    }

private:
    static HandlingScope*& current() noexcept {
        thread_local HandlingScope* innermost = nullptr;
        return innermost;
    }

    const Envelope& message_;
    HandlingScope* outer_;
    std::exception_ptr about_another_;
};

} // namespace consoomer::detail::messaging
