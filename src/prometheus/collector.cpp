#include "common/scope_exit.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/messenger/worker.hpp>
#include <consoomer/prometheus.hpp>
#include <consoomer/sql/relay.hpp>
#include <consoomer/transport.hpp>

#include <chrono>
#include <condition_variable>
#include <limits>
#include <map>
#include <mutex>
#include <utility>

namespace consoomer {
namespace {

using ::prometheus::ClientMetric;
using ::prometheus::MetricFamily;
using ::prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;
using Families = std::map<std::string, MetricFamily>;

template <class Span>
double in_seconds(Span span) {
    return std::chrono::duration<double>{span}.count();
}

/// Adds the samples of one source to the families of a scrape.
class Samples {
public:
    Samples(Families& families, std::string prefix, Labels labels)
        : families_{&families}, prefix_{std::move(prefix)}, labels_{std::move(labels)} {}

    void counter(const std::string& name, std::uint64_t value, const char* help) {
        add(name + "_total", help, MetricType::Counter).counter.value = static_cast<double>(value);
    }

    template <class Number>
    void gauge(const std::string& name, Number value, const char* help) {
        add(name, help, MetricType::Gauge).gauge.value = static_cast<double>(value);
    }

    void histogram(const std::string& name, const Histogram& value, const char* help) {
        auto& histogram = add(name + "_seconds", help, MetricType::Histogram).histogram;
        for (std::size_t i = 0; i < value.buckets.size(); ++i) {
            histogram.sample_count += value.buckets[i];
            const double bound = i < Histogram::bounds.size() ? in_seconds(Histogram::bounds[i])
                                                              : std::numeric_limits<double>::infinity();
            histogram.bucket.push_back({histogram.sample_count, bound});
        }
        histogram.sample_sum = in_seconds(value.sum);
    }

    void health(const Health& value) {
        gauge("connected", value.connected, "1 while the connections that it needs are open.");
        gauge("blocked", value.blocked, "1 while a broker takes no messages, as under a memory or disk alarm.");
        gauge("last_activity_timestamp_seconds",
              value.last_activity ? in_seconds(value.last_activity->time_since_epoch()) : 0.0,
              "When a message was last confirmed or delivered; 0 if none has been.");
    }

    [[nodiscard]] Samples of_transport(const std::string& name) const {
        Labels labels = labels_;
        labels.push_back({"transport", name});
        return {*families_, "consoomer_", std::move(labels)};
    }

private:
    ClientMetric& add(const std::string& name, const char* help, MetricType type) {
        const std::string full_name = prefix_ + name;
        MetricFamily& family = families_->try_emplace(full_name, MetricFamily{full_name, help, type, {}}).first->second;
        ClientMetric& metric = family.metric.emplace_back();
        metric.label = labels_;
        return metric;
    }

    Families* families_;
    std::string prefix_;
    Labels labels_;
};

int level_of(CircuitState state) {
    switch (state) {
    case CircuitState::half_open:
        return 1;
    case CircuitState::open:
        return 2;
    case CircuitState::closed:
        break;
    }
    return 0;
}

void report(Samples samples, const Metrics& metrics) {
    samples.counter("sent", metrics.sent, "Sends accepted. Each ends as confirmed or failed.");
    samples.counter("confirmed", metrics.confirmed, "Sends that the server confirmed or committed.");
    samples.counter("failed", metrics.failed, "Sends that failed.");
    samples.counter("received", metrics.received, "Messages handed to the program.");
    samples.counter("acked", metrics.acked, "Messages settled as done.");
    samples.counter("rejected", metrics.rejected, "Messages dead-lettered or dropped by the program.");
    samples.counter("requeued", metrics.requeued, "Messages given back to their queue.");
    samples.counter("poisoned", metrics.poisoned, "Deliveries rejected unread: too large, or with unreadable headers.");
    samples.counter("operation_retries", metrics.retries, "Repeated attempts to connect, declare or publish.");
    samples.counter("reconnects", metrics.reconnects, "Connections opened in place of a lost one.");
    samples.gauge("unconfirmed", metrics.unconfirmed, "Sends in flight.");
    samples.gauge("unacked", metrics.unacked, "Deliveries in flight.");
    samples.gauge("breaker_state", level_of(metrics.breaker), "The circuit breaker: 0 closed, 1 half open, 2 open.");
    samples.health(metrics.health);
    samples.histogram("confirm_duration", metrics.confirm_time, "From writing a message to its confirm.");
    samples.histogram("handler_duration", metrics.handler_time, "Time in the handlers of consume().");
}

void report(const Samples& owner, const std::map<std::string, Metrics>& transports) {
    for (const auto& [name, metrics] : transports) {
        report(owner.of_transport(name), metrics);
    }
}

void report(Samples samples, const messenger::WorkerMetrics& metrics) {
    samples.counter("handled", metrics.handled, "Messages whose handler returned.");
    samples.counter("retried", metrics.retried, "Messages sent back to their queue for another attempt.");
    samples.counter("parked", metrics.parked, "Messages moved to a failure transport or an undecodable queue.");
    samples.counter("undecodable", metrics.undecodable, "Parked or rejected messages that could not be decoded.");
    samples.counter("rejected", metrics.rejected, "Messages given up with no failure transport to go to.");
    samples.counter("forwarded", metrics.forwarded, "Messages with no handler that were passed on.");
    samples.counter("given_back", metrics.given_back, "Messages taken, and returned to their queue as they were.");
    samples.counter("deferred", metrics.deferred, "Messages that their handler put off.");
    samples.counter("timed_out", metrics.timed_out, "Calls that passed their handler's timeout.");
    samples.gauge("stuck_handlers", metrics.health.stuck_handlers, "Handlers that still run after their timeout.");
    samples.gauge("waiting", metrics.waiting,
                  "Messages waiting in the worker for their key, a limit, a batch or a retry.");
    samples.gauge("in_flight", metrics.in_flight, "Messages taken and not yet settled.");
    samples.gauge("held", metrics.held, "Messages waiting for a transport that does not take their next step.");
    samples.health(metrics.health);
    samples.histogram("handler_duration", metrics.handler_time, "Time in handlers and their middleware.");
    report(samples, metrics.transports);
}

void report(Samples samples, const sql::RelayMetrics& metrics) {
    samples.counter("sent", metrics.sent, "Rows that were confirmed and deleted.");
    samples.counter("set_aside", metrics.set_aside, "Rows that were refused for good.");
    samples.counter("failures", metrics.failures, "Attempts that the database or the target failed.");
    samples.gauge("active", metrics.active, "1 for the relay that sends, and 0 for one that stands by.");
    if (const auto& backlog = metrics.backlog) {
        samples.gauge("backlog", backlog->waiting, "Committed rows that are not sent yet.");
        samples.gauge("oldest_age_seconds", in_seconds(backlog->oldest_age), "The age of the first of them, or 0.");
        samples.gauge("failed_rows", backlog->set_aside, "Rows that are set aside now.");
    }
    samples.health(metrics.health);
}

} // namespace

struct detail::MetricSources : std::enable_shared_from_this<MetricSources> {
    /// The source stays until the result goes.
    template <class Snapshot>
    std::shared_ptr<void> add(const std::string& label, const std::string& name, const char* prefix,
                              Snapshot snapshot) {
        if (name.empty() || !is_utf8(name)) {
            throw InvalidArgument{"the " + label + " name " + in_quotes(name) + " must be UTF-8 text, and not empty"};
        }
        const std::pair key{label, name};
        auto source = [=, snapshot = std::move(snapshot)](Families& families) {
            report(Samples{families, prefix, {{label, name}}}, snapshot());
        };
        const auto entry = std::make_shared<Source>(Source{.collect = std::move(source)});
        if (const std::lock_guard lock{mutex}; !sources.emplace(key, entry).second) {
            throw InvalidArgument{"the collector has a " + label + " named " + in_quotes(name) +
                                  "; choose another name"};
        }
        return {nullptr, [self = shared_from_this(), key, entry](void*) {
                    std::unique_lock lock{self->mutex};
                    self->sources.erase(key);
                    self->unused.wait(lock, [&] { return !entry->busy; });
                    const auto removed = std::exchange(entry->collect, nullptr);
                    lock.unlock(); // it holds the program's objects
                }};
    }

    /// The snapshot functions are the program's, so they run with no lock held, each on one thread at a time.
    void collect(Families& families) {
        std::unique_lock lock{mutex};
        for (const auto all = sources; const auto& [key, source] : all) {
            unused.wait(lock, [&busy = source->busy] { return !busy; });
            if (!source->collect) {
                continue;
            }
            source->busy = true;
            lock.unlock();
            const ScopeExit release{[&, &busy = source->busy] {
                lock.lock();
                busy = false;
                unused.notify_all();
            }};
            source->collect(families);
        }
    }

    struct Source {
        /// Empty once it is removed.
        std::function<void(Families&)> collect{};
        bool busy = false;
    };

    std::mutex mutex;
    std::condition_variable unused;
    std::map<std::pair<std::string, std::string>, std::shared_ptr<Source>> sources;
};

PrometheusCollector::PrometheusCollector() : sources_{std::make_shared<detail::MetricSources>()} {}

PrometheusCollector::Registration PrometheusCollector::add(const std::string& name, const Transport& transport) {
    return add(name, [&transport] { return transport.metrics(); });
}

PrometheusCollector::Registration PrometheusCollector::add(const std::string& name, const messenger::Bus& bus) {
    return Registration{sources_->add("bus", name, "consoomer_", [bus] { return bus.metrics(); })};
}

PrometheusCollector::Registration PrometheusCollector::add(const std::string& name, const messenger::Worker& worker) {
    return Registration{sources_->add("worker", name, "consoomer_worker_", [&worker] { return worker.metrics(); })};
}

PrometheusCollector::Registration PrometheusCollector::add(const std::string& name, const sql::Relay& relay) {
    return Registration{sources_->add("outbox", name, "consoomer_outbox_", [&relay] { return relay.metrics(); })};
}

PrometheusCollector::Registration PrometheusCollector::add(const std::string& name, std::function<Metrics()> snapshot) {
    if (!snapshot) {
        throw InvalidArgument{"the snapshot function for " + detail::in_quotes(name) + " is empty"};
    }
    return Registration{sources_->add("transport", name, "consoomer_", std::move(snapshot))};
}

std::vector<MetricFamily> PrometheusCollector::Collect() const {
    Families families;
    sources_->collect(families);
    std::vector<MetricFamily> result;
    result.reserve(families.size());
    for (auto& [name, family] : families) {
        result.push_back(std::move(family));
    }
    return result;
}

} // namespace consoomer
