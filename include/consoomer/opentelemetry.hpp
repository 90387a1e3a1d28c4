#pragma once

#include <consoomer/detail/span_text.hpp>
#include <consoomer/stamps.hpp>
#include <consoomer/tracing.hpp>

#include <opentelemetry/context/propagation/text_map_propagator.h>
#include <opentelemetry/context/runtime_context.h>
#include <opentelemetry/metrics/provider.h>
#include <opentelemetry/trace/context.h>
#include <opentelemetry/trace/propagation/http_trace_context.h>
#include <opentelemetry/trace/provider.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

// This header is compiled with your own opentelemetry-cpp, of which it needs only the API. Link that yourself.
namespace consoomer {

/// Where `opentelemetry_tracer` records. For a provider that is null, it takes the global one at the time of its call.
struct OpenTelemetryOptions {
    /// Gets the spans.
    ::opentelemetry::nostd::shared_ptr<::opentelemetry::trace::TracerProvider> tracer_provider{};
    /// Gets the metrics.
    ::opentelemetry::nostd::shared_ptr<::opentelemetry::metrics::MeterProvider> meter_provider{};
    /// The attribute `messaging.system`.
    std::string system = "rabbitmq";
};

namespace detail::otel {

namespace api = ::opentelemetry;

/// Shows a `TraceContext` to OpenTelemetry's own reader and writer of those headers.
class Carrier final : public api::context::propagation::TextMapCarrier {
public:
    explicit Carrier(TraceContext context = {}) : context_{std::move(context)} {}

    [[nodiscard]] api::nostd::string_view Get(api::nostd::string_view key) const noexcept override {
        return key == "traceparent" ? context_.traceparent : context_.tracestate;
    }
    void Set(api::nostd::string_view key, api::nostd::string_view value) noexcept override {
        try {
            (key == "traceparent" ? context_.traceparent : context_.tracestate).assign(value.data(), value.size());
        } catch (const std::bad_alloc&) { // the message then carries its parent's context
            context_.traceparent.clear();
        }
    }

    [[nodiscard]] const TraceContext& context() const noexcept { return context_; }

private:
    TraceContext context_;
};

/// What all spans of one tracer share. It keeps the providers alive.
struct Instruments {
    explicit Instruments(OpenTelemetryOptions given) : options{std::move(given)} {
        if (!options.tracer_provider) {
            options.tracer_provider = api::trace::Provider::GetTracerProvider();
        }
        if (!options.meter_provider) {
            options.meter_provider = api::metrics::Provider::GetMeterProvider();
        }
        tracer = options.tracer_provider->GetTracer("consoomer");
        meter = options.meter_provider->GetMeter("consoomer");
        send = {.count = meter->CreateUInt64Counter("messaging.client.sent.messages", "Sends begun.", "{message}"),
                .time = meter->CreateDoubleHistogram("messaging.client.operation.duration", "Time in sends.", "s")};
        process = {.count = meter->CreateUInt64Counter("messaging.client.consumed.messages",
                                                       "Messages handed to a handler.", "{message}"),
                   .time = meter->CreateDoubleHistogram("messaging.process.duration", "Time in handlers.", "s")};
    }

    struct Operation {
        api::nostd::unique_ptr<api::metrics::Counter<std::uint64_t>> count;
        api::nostd::unique_ptr<api::metrics::Histogram<double>> time;
    };

    OpenTelemetryOptions options;
    api::nostd::shared_ptr<api::trace::Tracer> tracer;
    api::nostd::shared_ptr<api::metrics::Meter> meter;
    Operation send;
    Operation process;
};

/// A send belongs to the program's active span, unless its message continues another trace.
inline api::trace::SpanContext parent_of(const SpanStart& start) {
    auto active = api::trace::GetSpan(api::context::RuntimeContext::GetCurrent())->GetContext();
    if (!start.parent) {
        return active;
    }
    api::context::Context empty;
    auto carried =
        api::trace::GetSpan(api::trace::propagation::HttpTraceContext{}.Extract(Carrier{*start.parent}, empty))
            ->GetContext();
    const bool same_trace = start.kind == SpanKind::send && active.trace_id() == carried.trace_id();
    return same_trace ? active : carried;
}

class MessagingSpan final : public Span {
public:
    MessagingSpan(std::shared_ptr<const Instruments> instruments, const SpanStart& start)
        : instruments_{std::move(instruments)}, sending_{start.kind == SpanKind::send} {
        const std::string operation = sending_ ? "send" : "process";
        const std::string destination = start.destination.empty() ? "amq.default" : span_text(start.destination);
        attributes_ = {{"messaging.system", instruments_->options.system},
                       {"messaging.operation.name", operation},
                       {"messaging.operation.type", operation},
                       {"messaging.destination.name", destination}};
        api::trace::StartSpanOptions options;
        options.parent = parent_of(start);
        options.kind = sending_ ? api::trace::SpanKind::kProducer : api::trace::SpanKind::kConsumer;
        span_ = instruments_->tracer->StartSpan(operation + ' ' + destination, attributes_, options);
        if (start.envelope != nullptr && span_->IsRecording()) {
            describe(*start.envelope);
        }
    }

    void activate() override { active_.emplace(span_); }

    [[nodiscard]] std::optional<TraceContext> context() const override {
        Carrier carrier;
        api::context::Context empty;
        api::trace::propagation::HttpTraceContext{}.Inject(carrier, api::trace::SetSpan(empty, span_));
        return carrier.context().traceparent.empty() ? std::nullopt : std::optional{carrier.context()};
    }

    void end(const std::exception_ptr& failure) noexcept override {
        const Instruments::Operation& operation = sending_ ? instruments_->send : instruments_->process;
        const api::context::Context current = api::context::RuntimeContext::GetCurrent();
        if (!sending_) { // the handler's failure is none of the delivery's
            operation.count->Add(1, attributes_, current);
        }
        if (failure) {
            note(failure);
        }
        if (sending_) {
            operation.count->Add(1, attributes_, current);
        }
        operation.time->Record(std::chrono::duration<double>{std::chrono::steady_clock::now() - began_}.count(),
                               attributes_, current);
        active_.reset();
        span_->End();
    }

private:
    void set_text(const char* name, const std::optional<std::string>& value) {
        if (value && !value->empty()) {
            span_->SetAttribute(name, span_text(*value));
        }
    }

    void describe(const Envelope& envelope) {
        span_->SetAttribute("messaging.message.body.size", static_cast<std::int64_t>(envelope.body().size()));
        set_text("messaging.message.id", envelope.properties().message_id);
        set_text("messaging.message.conversation_id", envelope.properties().correlation_id);
        const auto* address = sending_ ? envelope.stamp<AmqpStamp>() : nullptr;
        const auto* received = envelope.stamp<ReceivedStamp>();
        if (address != nullptr && address->routing_key) {
            set_text("messaging.rabbitmq.destination.routing_key", address->routing_key);
        } else if (received != nullptr) {
            set_text("messaging.rabbitmq.destination.routing_key", received->routing_key);
        }
        if (!sending_ && received != nullptr) {
            span_->SetAttribute("messaging.rabbitmq.message.delivery_tag",
                                static_cast<std::int64_t>(received->delivery_tag));
        }
        if (const auto* delay = envelope.stamp<DelayStamp>(); sending_ && delay != nullptr) {
            span_->SetAttribute("consoomer.delay_ms", static_cast<std::int64_t>(delay->delay.count()));
        }
    }

    void note(const std::exception_ptr& failure) noexcept {
        try {
            const FailureText text = failure_text(failure);
            if (text.type == "consoomer::messenger::Defer") { // by name, since the program may not link the messenger
                span_->SetAttribute("consoomer.deferred", true);
                return;
            }
            span_->SetStatus(api::trace::StatusCode::kError, text.message);
            span_->SetAttribute("error.type", text.type);
            span_->AddEvent("exception", {{"exception.type", text.type}, {"exception.message", text.message}});
            attributes_["error.type"] = text.type;
        } catch (const std::bad_alloc&) {
            span_->SetStatus(api::trace::StatusCode::kError);
        }
    }

    std::shared_ptr<const Instruments> instruments_;
    bool sending_;
    std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
    /// Those with few values, which the metrics have too.
    std::map<std::string, std::string> attributes_;
    api::nostd::shared_ptr<api::trace::Span> span_;
    std::optional<api::trace::Scope> active_;
};

} // namespace detail::otel

/// Makes a tracer for `Options::tracer` or `Config::tracer`. It records a span and metrics for each send and each
/// handler, following OpenTelemetry's conventions for messaging. docs/tracing.md lists the names.
///
/// While a handler runs, its span is the active one, unless the handler is a coroutine. The tracer is thread-safe, and
/// blocks only if your span processor does.
[[nodiscard]] inline Tracer opentelemetry_tracer(OpenTelemetryOptions options = {}) {
    return [instruments = std::make_shared<const detail::otel::Instruments>(std::move(options))](
               const SpanStart& start) -> std::unique_ptr<Span> {
        return std::make_unique<detail::otel::MessagingSpan>(instruments, start);
    };
}

} // namespace consoomer
