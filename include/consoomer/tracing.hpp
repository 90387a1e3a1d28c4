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

/// A W3C trace context, which travels in the headers of the same names.
struct TraceContext {
    std::string traceparent{};
    std::string tracestate{};
};

enum class SpanKind { send, handle };

/// What a span is about. The views and the envelope live only during the call to the tracer.
struct SpanStart {
    SpanKind kind = SpanKind::send;
    /// The exchange, queue or messenger transport.
    std::string_view destination{};
    const Envelope* envelope = nullptr;
    /// For `handle`, the message's context. For `send`, the envelope's own or else that of the message being handled.
    std::optional<TraceContext> parent{};
};

/// Your tracing library's span. It starts and ends on the thread that sends or handles.
class CONSOOMER_API Span {
public:
    Span() = default;
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    virtual ~Span() = default;

    /// What messages sent within this span carry. Nothing passes the parent on unchanged.
    [[nodiscard]] virtual std::optional<TraceContext> context() const { return std::nullopt; }

    /// Called once, when the call or the handler ends. `failure` is null on success.
    virtual void end(const std::exception_ptr& failure) noexcept = 0;

    /// Called before a handler that keeps its thread until `end`, so that the span can become the thread's current one.
    /// It is not called for a coroutine, which shares its threads with others.
    virtual void activate() {}
};

/// Called around each send and each handler; it may return null to skip one. Without a tracer, a valid `traceparent`
/// still passes from a handler's message to what the handler sends.
using Tracer = std::function<std::unique_ptr<Span>(const SpanStart&)>;

} // namespace consoomer
