#include "support/broker.hpp"
#include "support/catch.hpp"
#include "support/peer.hpp"
#include "support/recording_log.hpp"
#include "support/wait.hpp"

#include <consoomer/consoomer.hpp>
#include <consoomer/messenger/messenger.hpp>
#include <consoomer/opentelemetry.hpp>

#include <opentelemetry/exporters/memory/in_memory_span_exporter.h>
#include <opentelemetry/sdk/metrics/export/metric_producer.h>
#include <opentelemetry/sdk/metrics/meter_provider.h>
#include <opentelemetry/sdk/metrics/metric_reader.h>
#include <opentelemetry/sdk/trace/simple_processor.h>
#include <opentelemetry/sdk/trace/tracer_provider.h>

namespace consoomer::testing {
namespace {

namespace otel = opentelemetry;
using otel::sdk::trace::SpanData;
using Spans = std::vector<std::unique_ptr<SpanData>>;

class PullReader final : public otel::sdk::metrics::MetricReader {
    [[nodiscard]] otel::sdk::metrics::AggregationTemporality
    GetAggregationTemporality(otel::sdk::metrics::InstrumentType /*type*/) const noexcept override {
        return otel::sdk::metrics::AggregationTemporality::kCumulative;
    }
    bool OnForceFlush(std::chrono::microseconds /*timeout*/) noexcept override { return true; }
    bool OnShutDown(std::chrono::microseconds /*timeout*/) noexcept override { return true; }
};

/// The real SDK, with what it records kept in memory.
class Sdk {
public:
    Sdk() {
        auto exporter = std::make_unique<otel::exporter::memory::InMemorySpanExporter>();
        recorded_ = exporter->GetData();
        options_.tracer_provider =
            std::shared_ptr<otel::trace::TracerProvider>{std::make_shared<otel::sdk::trace::TracerProvider>(
                std::make_unique<otel::sdk::trace::SimpleSpanProcessor>(std::move(exporter)))};
        const auto meters = std::make_shared<otel::sdk::metrics::MeterProvider>();
        meters->AddMetricReader(reader_);
        options_.meter_provider = std::shared_ptr<otel::metrics::MeterProvider>{meters};
    }

    [[nodiscard]] Tracer tracer() const { return opentelemetry_tracer(options_); }

    /// Runs `work` in a span of the program's own.
    void in_span(const std::string& name, const std::function<void()>& work) const {
        const auto span = options_.tracer_provider->GetTracer("shop")->StartSpan(name);
        const otel::trace::Scope active{span};
        work();
        span->End();
    }

    /// In the order in which they ended.
    [[nodiscard]] Spans spans() const { return recorded_->GetSpans(); }

    /// The value of each counter and the count of each histogram, by "name destination error.type".
    [[nodiscard]] std::map<std::string, std::uint64_t> counts() const {
        namespace metrics = otel::sdk::metrics;
        std::map<std::string, std::uint64_t> all;
        const auto add = [&all](const std::string& name, const metrics::PointDataAttributes& point) {
            std::string key = name;
            for (const char* attribute : {"messaging.destination.name", "error.type"}) {
                if (const auto found = point.attributes.find(attribute); found != point.attributes.end()) {
                    key += ' ' + otel::nostd::get<std::string>(found->second);
                }
            }
            const auto* sum = otel::nostd::get_if<metrics::SumPointData>(&point.point_data);
            all[key] = sum != nullptr ? static_cast<std::uint64_t>(otel::nostd::get<std::int64_t>(sum->value_))
                                      : otel::nostd::get<metrics::HistogramPointData>(point.point_data).count_;
        };
        reader_->Collect([&add](metrics::ResourceMetrics& resource) {
            for (const auto& metric : resource.scope_metric_data_.at(0).metric_data_) {
                for (const auto& point : metric.point_data_attr_) {
                    add(metric.instrument_descriptor.name_, point);
                }
            }
            return true;
        });
        return all;
    }

private:
    std::shared_ptr<otel::exporter::memory::InMemorySpanData> recorded_;
    std::shared_ptr<PullReader> reader_ = std::make_shared<PullReader>();
    OpenTelemetryOptions options_;
};

template <class Value = std::string>
Value attribute(const SpanData& span, const std::string& name) {
    return otel::nostd::get<Value>(span.GetAttributes().at(name));
}

/// "name < its parent's name" for each span.
std::vector<std::string> family_of(const Spans& spans) {
    std::vector<std::string> lines;
    for (const auto& span : spans) {
        const auto parent = std::ranges::find_if(
            spans, [&](const auto& other) { return other->GetSpanId() == span->GetParentSpanId(); });
        lines.push_back(static_cast<std::string>(span->GetName()) + " < " +
                        (parent != spans.end() ? static_cast<std::string>((*parent)->GetName()) : ""));
        CHECK(span->GetTraceId() == spans.front()->GetTraceId());
    }
    return lines;
}

struct Order {
    int id = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, id)

TEST_CASE("One trace runs through a send, a delay, a retry and a handler") {
    const Sdk sdk;
    Peer peer;
    const RecordingLog log;
    const std::string name = peer.temporary_name();
    messenger::Bus bus{{.transports = {{.name = "orders",
                                        .dsn = shared_broker().dsn(name, "queue=" + name),
                                        .retry_strategy = {.max_retries = 1, .delay = 50ms}},
                                       {.name = "mails", .dsn = "in-memory://"}},
                        .logger = log.logger(),
                        .tracer = sdk.tracer()}};
    bus.declare<Order>("App\\Order").route_to("orders");
    sdk.in_span("checkout", [&] { bus.dispatch(Order{7}, DelayStamp{100ms}); });

    int calls = 0;
    messenger::Worker worker{bus, {.transports = {"orders"}, .message_limit = 3, .time_limit = patience}};
    worker.on<Order>([&](const Order&) {
        if (++calls == 1) {
            throw std::runtime_error{"no stock \xFF\n"};
        }
        if (calls == 2) {
            throw messenger::Defer{50ms};
        }
        sdk.in_span("bill", [&] { bus.send("mails", Envelope{"{}", {{"type", "App\\Mail"}}}); });
    });
    worker.run();

    const Spans spans = sdk.spans();
    REQUIRE(family_of(spans) == std::vector<std::string>{"send orders < checkout", "checkout < ",
                                                         "process orders < send orders", "process orders < send orders",
                                                         "send mails < bill", "bill < process orders",
                                                         "process orders < send orders"});
    const SpanData& sent = *spans[0];
    CHECK(sent.GetSpanKind() == otel::trace::SpanKind::kProducer);
    CHECK(attribute(sent, "messaging.system") == "rabbitmq");
    CHECK(attribute(sent, "messaging.operation.type") == "send");
    CHECK(attribute<std::int64_t>(sent, "messaging.message.body.size") == 8);
    CHECK(attribute<std::int64_t>(sent, "consoomer.delay_ms") == 100);
    const SpanData& failed = *spans[2];
    CHECK(failed.GetSpanKind() == otel::trace::SpanKind::kConsumer);
    CHECK(failed.GetStatus() == otel::trace::StatusCode::kError);
    CHECK(static_cast<std::string>(failed.GetDescription()) == R"(no stock \xff\x0a)");
    CHECK(attribute(failed, "error.type") == "std::runtime_error");
    CHECK(attribute(failed, "messaging.operation.name") == "process");
    CHECK(spans[3]->GetStatus() == otel::trace::StatusCode::kUnset);
    CHECK(attribute<bool>(*spans[3], "consoomer.deferred"));
    CHECK(attribute(*spans[6], "messaging.message.id") == attribute(failed, "messaging.message.id"));
    CHECK(sdk.counts() ==
          std::map<std::string, std::uint64_t>{{"messaging.client.sent.messages orders", 1},
                                               {"messaging.client.sent.messages mails", 1},
                                               {"messaging.client.operation.duration orders", 1},
                                               {"messaging.client.operation.duration mails", 1},
                                               {"messaging.client.consumed.messages orders", 3},
                                               {"messaging.process.duration orders", 2},
                                               {"messaging.process.duration orders std::runtime_error", 1}});
}

TEST_CASE("A transport continues another program's trace, and records a send that fails") {
    const Sdk sdk;
    Peer peer;
    const std::string name = peer.temporary_name();
    const std::string dsn = shared_broker().dsn(
        name, "exchange_type=direct&confirm_timeout=30&mandatory=1&queue=" + name + "&binding_keys[]=paid");
    Transport transport{parse_dsn(dsn, {.tracer = sdk.tracer()})};
    transport.setup();
    const std::string trace = "0af7651916cd43dd8448eb211c80319c";
    const Headers theirs{{"traceparent", "00-" + trace + "-b7ad6b7169203331-01"}, {"tracestate", "shop=1"}};
    sdk.in_span("unrelated", [&] {
        transport.send(Envelope{"", theirs, {.correlation_id = "c-1"}}.with(AmqpStamp{.routing_key = "paid"}));
    });
    std::stop_source stop;
    Headers received;
    transport.consume(
        [&](const Envelope& envelope) {
            received = envelope.headers();
            stop.request_stop();
        },
        stop.get_token());
    CHECK_THROWS_AS(transport.send(Envelope{}.with(AmqpStamp{.routing_key = "nowhere"})), Unroutable);

    CHECK_THAT(std::string{received.text("traceparent").value()},
               ContainsSubstring(trace) && !ContainsSubstring("b7ad6b"));
    CHECK(received.text("tracestate") == "shop=1");
    const Spans spans = sdk.spans();
    REQUIRE(spans.size() == 4);
    CHECK(spans[2]->GetParentSpanId() == spans[0]->GetSpanId());
    CHECK(attribute(*spans[2], "messaging.rabbitmq.destination.routing_key") == "paid");
    CHECK(attribute(*spans[2], "messaging.message.conversation_id") == "c-1");
    CHECK(attribute<std::int64_t>(*spans[2], "messaging.rabbitmq.message.delivery_tag") == 1);
    CHECK_FALSE(spans[3]->GetParentSpanId().IsValid());
    CHECK(sdk.counts().at("messaging.client.sent.messages " + name + " consoomer::Unroutable") == 1);
}

TEST_CASE("A span that is not activated, as a coroutine's, leaves its thread's context alone") {
    const Sdk sdk;
    const auto span = sdk.tracer()({.kind = SpanKind::handle, .destination = "orders"});
    sdk.in_span("other work", [] {});
    span->end(std::make_exception_ptr(7));
    const Spans spans = sdk.spans();
    CHECK_FALSE(spans.at(0)->GetParentSpanId().IsValid());
    CHECK(attribute(*spans.at(1), "error.type") == "_OTHER");
}

TEST_CASE("With no SDK set up, a message's trace context passes unchanged") {
    messenger::Bus bus{{.transports = {{.name = "jobs", .dsn = "in-memory://"}}, .tracer = opentelemetry_tracer()}};
    bus.declare<Order>("App\\Order").route_to("jobs");
    const std::string parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    bus.dispatch(Order{}, messenger::HeaderStamp{"traceparent", parent});
    bus.dispatch(Order{});
    std::vector<std::string> seen;
    messenger::Worker worker{bus, {.transports = {"jobs"}, .message_limit = 2, .time_limit = patience}};
    worker.on<Order>([&](const Order&, const messenger::Context& context) {
        seen.emplace_back(context.envelope.headers().text("traceparent").value_or("none"));
    });
    worker.run();
    CHECK(seen == std::vector<std::string>{parent, "none"});
}

} // namespace
} // namespace consoomer::testing
