#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace consoomer {

/// A W3C trace context. It travels in two message headers that have the names of these fields.
struct TraceContext {
    std::string traceparent{};
    std::string tracestate{};
};

enum class SpanKind { send, handle };

/// Describes the operation that a span is started for. The view and the envelope are valid only while the tracer is
/// being called.
struct SpanStart {
    SpanKind kind = SpanKind::send;
    /// The exchange, queue or messenger transport.
    std::string_view destination{};
    const Envelope* envelope = nullptr;
    /// For `handle`, this is the trace context of the received message. For `send`, it is the envelope's own if it has
    /// one, and otherwise that of the message being handled.
    std::optional<TraceContext> parent{};
};

/// Derive from this to wrap a span of your tracing library. It starts and ends on the thread that sends or handles the
/// message.
class CONSOOMER_API Span {
public:
    Span() = default;
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    virtual ~Span() = default;

    /// The trace context for messages that are sent within this span. If it returns nothing, they get the parent's.
    [[nodiscard]] virtual std::optional<TraceContext> context() const { return std::nullopt; }

    /// Called once, when the call or the handler ends. `failure` is null on success.
    virtual void end(const std::exception_ptr& failure) noexcept = 0;

    /// Called before a handler runs, so that you can make the span the thread's current one until `end`. It is not
    /// called for a coroutine, because coroutines share their threads.
    virtual void activate() {}
};

/// Starts a span for each send and each handler, or returns null to skip one. Even without a tracer, a valid
/// `traceparent` is passed from a handler's message to the messages that the handler sends.
using Tracer = std::function<std::unique_ptr<Span>(const SpanStart&)>;

} // namespace consoomer
