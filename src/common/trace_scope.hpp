#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>
#include <consoomer/tracing.hpp>

#include <algorithm>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace consoomer::detail {

/// version-traceid-parentid-flags in lower-case hex; versions after 00 may append more.
inline bool is_traceparent(std::string_view text) {
    constexpr std::size_t length = 55;
    if (text.size() < length || text.size() > 255 || text.starts_with("ff")) {
        return false;
    }
    if (text.size() > length && (text.starts_with("00") || text[length] != '-')) {
        return false;
    }
    for (std::size_t i = 0; i < length; ++i) {
        const char c = text[i];
        const bool is_hex = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
        if ((i == 2 || i == 35 || i == 52) ? c != '-' : !is_hex) {
            return false;
        }
    }
    const auto all_zero = [](std::string_view id) { return id.find_first_not_of('0') == std::string_view::npos; };
    return !all_zero(text.substr(3, 32)) && !all_zero(text.substr(36, 16));
}

inline std::optional<TraceContext> trace_context_of(const Headers& headers) {
    const auto parent = headers.text("traceparent");
    if (!parent || !is_traceparent(*parent)) {
        return std::nullopt;
    }
    return TraceContext{std::string{*parent}, std::string{headers.text("tracestate").value_or("")}};
}

/// The context of the message that this thread is handling. Exported, so that shared libraries have one between them.
CONSOOMER_API inline thread_local const TraceContext* handled_trace = nullptr;

template <class Work>
decltype(auto) run_in_span(const std::unique_ptr<Span>& span, Work&& work) {
    struct Ender {
        Span* span;
        std::exception_ptr failure;
        ~Ender() {
            if (span != nullptr) {
                span->end(failure);
            }
        }
    } ender{span.get(), nullptr};
    try {
        return std::forward<Work>(work)();
    } catch (...) {
        ender.failure = std::current_exception();
        throw;
    }
}

/// Starts a span if there is a tracer, and makes `context` that span's if it has one.
inline std::unique_ptr<Span> start_span(const Tracer& tracer, SpanKind kind, std::string_view destination,
                                        const Envelope& envelope, std::optional<TraceContext>& context) {
    auto span = tracer ? tracer({kind, destination, &envelope, context}) : nullptr;
    if (auto own = span ? span->context() : std::nullopt) {
        context = std::move(own);
    }
    return span;
}

/// Runs `handle()` so that what it sends, on any transport, continues the envelope's trace.
template <class Handle>
decltype(auto) traced_handle(const Tracer& tracer, std::string_view source, const Envelope& envelope, Handle&& handle) {
    auto context = trace_context_of(envelope.headers());
    const auto span = start_span(tracer, SpanKind::handle, source, envelope, context);
    if (span) {
        span->activate();
    }
    struct Restore {
        const TraceContext* outer;
        ~Restore() { handled_trace = outer; }
    } const restore{std::exchange(handled_trace, context ? &*context : nullptr)};
    return run_in_span(span, std::forward<Handle>(handle));
}

/// Runs `send(envelope)` with the trace headers that the envelope should carry.
template <class Send>
decltype(auto) traced_send(const Tracer& tracer, std::string_view destination, Envelope envelope, Send&& send) {
    if (!tracer && handled_trace == nullptr) {
        return std::forward<Send>(send)(std::move(envelope));
    }
    auto context = trace_context_of(envelope.headers());
    if (!context && handled_trace != nullptr) {
        context = *handled_trace;
    }
    const auto span = start_span(tracer, SpanKind::send, destination, envelope, context);
    if (context && envelope.headers().text("traceparent") != context->traceparent) {
        Headers headers = envelope.headers();
        headers.set("traceparent", context->traceparent);
        if (context->tracestate.empty()) {
            headers.erase("tracestate");
        } else {
            headers.set("tracestate", context->tracestate);
        }
        envelope = envelope.with_headers(std::move(headers));
    }
    return run_in_span(span, [&]() -> decltype(auto) { return std::forward<Send>(send)(std::move(envelope)); });
}

} // namespace consoomer::detail
