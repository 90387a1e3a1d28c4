#include "common/thread.hpp"
#include "common/waiting.hpp"
#include "platform/signal_mask.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/messenger/worker.hpp>
#include <consoomer/monitoring.hpp>
#include <consoomer/sql/relay.hpp>
#include <consoomer/transport.hpp>

#include <civetweb.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <charconv>
#include <list>
#include <mutex>
#include <shared_mutex>
#include <utility>

namespace consoomer {
namespace {

/// CivetWeb would also read a list, a port alone, which is every interface, and suffixes for TLS and redirects.
void check_address(const std::string& address) {
    const std::size_t colon = address.rfind(':');
    const char* end = address.data() + address.size();
    std::uint16_t port = 0;
    const auto [rest, error] =
        std::from_chars(colon == std::string::npos ? end : address.data() + colon + 1, end, port);
    if (colon == 0 || error != std::errc{} || rest != end || address.find_first_of(",/ ") != std::string::npos) {
        throw InvalidArgument{"the address to listen on is ADDRESS:PORT with a port up to 65535, such as "
                              "127.0.0.1:9464, or 0.0.0.0:9464 for every interface"};
    }
}

/// Only an AMQP transport connects again by itself. Another would stay unready for want of the traffic that it needs.
Health health_of_senders(const messenger::Bus& bus) {
    Health all{.connected = true};
    for (const auto& [name, metrics] : bus.metrics()) {
        if (metrics.sent > 0 && bus.describe(name).amqp && why_not_ready(metrics.health)) {
            all = metrics.health;
        }
    }
    return all;
}

} // namespace

namespace detail {

struct HttpAnswer {
    int status = 200;
    std::string body{};
    const char* content_type = "text/plain; charset=utf-8";
};

class ProbeSources : public std::enable_shared_from_this<ProbeSources> {
public:
    /// The source stays until the result goes.
    std::shared_ptr<void> add(const std::string& name, std::function<Health()> health) {
        std::unique_lock lock{mutex_};
        const auto source = sources_.emplace(sources_.end(), name, std::move(health));
        lock.unlock();
        return {nullptr, [self = shared_from_this(), source](void*) {
                    Sources removed; // it holds the program's objects, so it goes after the lock
                    const std::lock_guard removing{self->mutex_};
                    removed.splice(removed.end(), self->sources_, source);
                }};
    }

    [[nodiscard]] HttpAnswer liveness(const ProbeOptions& options) const {
        return answer([&options](const Health& health) { return why_not_live(health, options); }, false);
    }
    [[nodiscard]] HttpAnswer readiness() const { return answer(why_not_ready, true); }

private:
    using Sources = std::list<std::pair<std::string, std::function<Health()>>>;

    HttpAnswer answer(const std::function<std::optional<std::string>(const Health&)>& judge,
                      bool fails_if_unknown) const {
        const std::shared_lock lock{mutex_};
        std::string problems = sources_.empty() && fails_if_unknown ? "nothing has started yet\n" : "";
        for (const auto& [name, health] : sources_) {
            std::optional<std::string> problem;
            try {
                problem = judge(health());
            } catch (...) {
                if (fails_if_unknown) {
                    problem = "its health cannot be read";
                }
            }
            if (problem) {
                problems += printable(name + ": " + *problem) + '\n';
            }
        }
        return problems.empty() ? HttpAnswer{.body = "ok\n"} : HttpAnswer{.status = 503, .body = problems};
    }

    mutable std::shared_mutex mutex_;
    Sources sources_;
};

class MonitoringState {
public:
    MonitoringState(const std::string& address, const ProbeOptions& options) : options_{options} {
        check_address(address);
        if (options.stuck_after < Duration::zero()) {
            throw InvalidArgument{"stuck_after must not be negative"};
        }
        // Its threads inherit this one's mask, and so take none of the program's signals.
        start_thread("consoomer-http", Log{nullptr}, [&] {
            server_.reset(platform::keeping_sigpipe_action([&] { return start_server(address); }));
        }).join();
        mg_server_port listening{};
        if (!server_ || mg_get_server_ports(server_.get(), 1, &listening) != 1) {
            throw Error{"cannot listen on " + in_quotes(address) +
                        ": the port is in use, or the address is not this machine's; choose another"};
        }
        port_ = static_cast<std::uint16_t>(listening.port);
    }

    void add_collectable(std::weak_ptr<::prometheus::Collectable> collectable) {
        const std::lock_guard lock{mutex_};
        std::erase_if(collectables_, [](const auto& other) { return other.expired(); });
        collectables_.push_back(std::move(collectable));
    }

    [[nodiscard]] std::uint16_t port() const noexcept { return port_; }

    PrometheusCollector collector;
    const std::shared_ptr<ProbeSources> probes = std::make_shared<ProbeSources>();

private:
    /// Each of CivetWeb's threads begins by making the process ignore SIGPIPE, so this returns only once they have.
    mg_context* start_server(const std::string& address) {
        // A client that says nothing holds a thread until the timeout, so there are enough to spare one for a probe.
        constexpr int answering_threads = 8;
        const std::string threads = std::to_string(answering_threads);
        std::array<const char*, 7> settings{"listening_ports",    address.c_str(), "num_threads", threads.c_str(),
                                            "request_timeout_ms", "2000",          nullptr};
        mg_callbacks callbacks{};
        callbacks.begin_request = on_request;
        callbacks.init_thread = on_thread_started;
        mg_context* const server = mg_start(&callbacks, this, settings.data());
        std::unique_lock lock{mutex_};
        wait_for(lock, thread_started_, deadline_after(std::chrono::seconds{5}), {},
                 [&] { return server == nullptr || threads_started_ > answering_threads; }); // one more accepts
        return server;
    }

    static void* on_thread_started(const mg_context* server, int /*kind*/) noexcept {
        MonitoringState& state = *static_cast<MonitoringState*>(mg_get_user_data(server));
        const std::lock_guard lock{state.mutex_};
        ++state.threads_started_;
        state.thread_started_.notify_all();
        return nullptr;
    }

    static int on_request(mg_connection* connection) noexcept {
        const mg_request_info& request = *mg_get_request_info(connection);
        try {
            const std::string_view method = request.request_method;
            const HttpAnswer response = static_cast<const MonitoringState*>(request.user_data)
                                            ->respond(method, request.local_uri != nullptr ? request.local_uri : "");
            mg_printf(connection,
                      "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %s\r\nAllow: GET, HEAD\r\n"
                      "Cache-Control: no-store\r\nConnection: close\r\n\r\n",
                      response.status, mg_get_response_code_text(connection, response.status), response.content_type,
                      std::to_string(response.body.size()).c_str());
            if (method != "HEAD") {
                mg_write(connection, response.body.data(), response.body.size());
            }
            return response.status;
        } catch (...) {
            mg_send_http_error(connection, 500, "%s", "a source of metrics failed");
            return 500;
        }
    }

    [[nodiscard]] HttpAnswer respond(std::string_view method, std::string_view path) const {
        if (method != "GET" && method != "HEAD") {
            return {.status = 405, .body = "use GET\n"};
        }
        if (path == "/healthz") {
            return probes->liveness(options_);
        }
        if (path == "/readyz") {
            return probes->readiness();
        }
        if (path == "/metrics") {
            return {.body = exposition(), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
        }
        return {.status = 404, .body = "this server answers only /metrics, /healthz and /readyz\n"};
    }

    [[nodiscard]] std::string exposition() const {
        const ::prometheus::TextSerializer serializer;
        std::string text = serializer.Serialize(collector.Collect());
        std::unique_lock lock{mutex_};
        const auto collectables = collectables_;
        lock.unlock();
        for (const auto& collectable : collectables) {
            if (const auto alive = collectable.lock()) {
                text += serializer.Serialize(alive->Collect());
            }
        }
        return text;
    }

    ProbeOptions options_;
    std::uint16_t port_ = 0;
    mutable std::mutex mutex_;
    std::condition_variable thread_started_;
    int threads_started_ = 0;
    std::vector<std::weak_ptr<::prometheus::Collectable>> collectables_;
    /// Its threads use all the above, so it goes first.
    std::unique_ptr<mg_context, decltype(&mg_stop)> server_{nullptr, mg_stop};
};

} // namespace detail

MonitoringServer::MonitoringServer(const std::string& address, const ProbeOptions& options)
    : state_{std::make_unique<detail::MonitoringState>(address, options)} {}

MonitoringServer::~MonitoringServer() = default;

std::uint16_t MonitoringServer::port() const noexcept {
    return state_->port();
}

MonitoringServer::Registration MonitoringServer::add(const std::string& name, const Transport& transport) {
    return add(name, [&transport] { return transport.metrics(); });
}

MonitoringServer::Registration MonitoringServer::add(const std::string& name, const messenger::Worker& worker) {
    return with_probe(state_->collector.add(name, worker), name, [&worker] { return worker.health(); });
}

MonitoringServer::Registration MonitoringServer::add(const std::string& name, const sql::Relay& relay) {
    return with_probe(state_->collector.add(name, relay), name, [&relay] { return relay.health(); });
}

MonitoringServer::Registration MonitoringServer::add(const std::string& name, const messenger::Bus& bus) {
    return with_probe(state_->collector.add(name, bus), name, [bus] { return health_of_senders(bus); });
}

MonitoringServer::Registration MonitoringServer::add(const std::string& name,
                                                     const std::function<Metrics()>& snapshot) {
    return with_probe(state_->collector.add(name, snapshot), name, [snapshot] { return snapshot().health; });
}

MonitoringServer::Registration MonitoringServer::with_probe(PrometheusCollector::Registration metrics,
                                                            const std::string& name, std::function<Health()> health) {
    Registration registration = add_probe(name, std::move(health));
    registration.metrics_ = std::move(metrics);
    return registration;
}

MonitoringServer::Registration MonitoringServer::add_probe(const std::string& name, std::function<Health()> health) {
    if (!health) {
        throw InvalidArgument{"the health function for " + detail::in_quotes(name) + " is empty"};
    }
    Registration registration;
    registration.probe_ = state_->probes->add(name, std::move(health));
    return registration;
}

void MonitoringServer::add_collectable(std::weak_ptr<::prometheus::Collectable> collectable) {
    state_->add_collectable(std::move(collectable));
}

} // namespace consoomer
