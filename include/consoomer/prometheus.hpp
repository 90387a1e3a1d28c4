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

/// Hands metrics to prometheus-cpp, from `consoomer::prometheus`. Register it with an `Exposer` or a `Gateway`: each
/// scrape takes fresh snapshots, and nothing runs in between. Thread-safe. docs/operations.md lists the series.
class CONSOOMER_API PrometheusCollector : public ::prometheus::Collectable {
public:
    /// Keeps one source in the collector. It must end before that source is destroyed or moved, so declare it after the
    /// source. Its destructor waits for a scrape in progress. It may outlive the collector.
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

    /// `name` becomes the label `transport`, `bus` or `worker`; the transports of the last two have both labels.
    /// Throws `InvalidArgument` if it is empty, not UTF-8, or in use for that label.
    Registration add(const std::string& name, const Transport& transport);
    Registration add(const std::string& name, const messenger::Bus& bus);
    /// This includes what the worker's bus has sent.
    Registration add(const std::string& name, const messenger::Worker& worker);
    /// `name` becomes the label `outbox`.
    Registration add(const std::string& name, const sql::Relay& relay);
    /// For another transport, such as `sql::Transport`. `snapshot` runs on the scraping thread, and must not use the
    /// collector.
    Registration add(const std::string& name, std::function<Metrics()> snapshot);

    Registration add(const std::string&, const Transport&&) = delete;
    Registration add(const std::string&, const messenger::Worker&&) = delete;
    Registration add(const std::string&, const sql::Relay&&) = delete;

    [[nodiscard]] std::vector<::prometheus::MetricFamily> Collect() const override;

private:
    std::shared_ptr<detail::MetricSources> sources_;
};

} // namespace consoomer
