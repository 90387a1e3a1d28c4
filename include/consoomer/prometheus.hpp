#pragma once

#include <consoomer/export.hpp>
#include <consoomer/metrics.hpp>

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace consoomer {

class Transport;

namespace messenger {
class Bus;
class Worker;
} // namespace messenger

namespace sql {
class Relay;
}

namespace detail {
struct MetricSources;
}

/// Passes metrics to prometheus-cpp. Link `consoomer::prometheus` to use it, and register it with an `Exposer` or a
/// `Gateway`. Each scrape reads the current values, and nothing runs between scrapes. It is thread-safe.
/// docs/monitoring.md lists the series.
class CONSOOMER_API PrometheusCollector : public ::prometheus::Collectable {
public:
    /// Keeps one source in the collector for as long as it lives. It must be destroyed before that source is destroyed
    /// or moved, so declare it after the source. Its destructor waits for a scrape that is in progress. It may outlive
    /// the collector.
    class [[nodiscard]] Registration {
    public:
        Registration() = default;
        Registration(Registration&&) noexcept = default;
        Registration& operator=(Registration&&) noexcept = default;
        ~Registration() = default;

    private:
        friend class PrometheusCollector;
        explicit Registration(std::shared_ptr<void> remover) : remover_{std::move(remover)} {}

        std::shared_ptr<void> remover_;
    };

    PrometheusCollector();

    /// Adds a transport, whose series get `name` as their label `transport`. Every `add` throws `InvalidArgument` if
    /// the name is empty, is not UTF-8, or is already in use for that label.
    Registration add(const std::string& name, const Transport& transport);
    /// Adds a bus under the label `bus`. The series of its transports also have the label `transport`.
    Registration add(const std::string& name, const messenger::Bus& bus);
    /// Adds a worker in the same way, under the label `worker`. This includes what the worker's bus has sent.
    Registration add(const std::string& name, const messenger::Worker& worker);
    /// Adds a relay under the label `outbox`.
    Registration add(const std::string& name, const sql::Relay& relay);
    /// Adds any other source of metrics, such as `sql::Transport`. `snapshot` runs on the scraping thread, and must not
    /// use the collector.
    Registration add(const std::string& name, std::function<Metrics()> snapshot);

    Registration add(const std::string&, const Transport&&) = delete;
    Registration add(const std::string&, const messenger::Worker&&) = delete;
    Registration add(const std::string&, const sql::Relay&&) = delete;

    [[nodiscard]] std::vector<::prometheus::MetricFamily> Collect() const override;

private:
    std::shared_ptr<detail::MetricSources> sources_;
};

} // namespace consoomer
