#include "broker.hpp"

#include "paths.hpp"
#include "peer_connection.hpp"

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

namespace consoomer::testing {
namespace {

std::string broker_script(std::vector<std::string> arguments, const std::string& config = {},
                          const std::string& plugins = {}) {
    arguments.insert(arguments.begin(), source_path("scripts/broker"));
    return run_checked(arguments, {.env = {{"RABBIT_CONF", config}, {"RABBIT_PLUGINS", plugins}}}, 6min);
}

std::uint16_t to_port(const std::string& text) {
    return static_cast<std::uint16_t>(std::stoi(text));
}

std::string address(std::string_view host, std::uint16_t port) {
    return std::string{host} + ":" + std::to_string(port);
}

std::string make_dsn(std::string scheme, std::string_view hosts, std::string_view exchange, std::string_view query) {
    scheme.append("://guest:guest@").append(hosts).append("/%2f/").append(exchange);
    return scheme.append(query.empty() ? "" : "?").append(query);
}

std::string make_tls_dsn(std::string_view hosts, std::string_view exchange, std::string_view query) {
    std::string options = "ssl_cacert=" + certificate("ca.pem");
    return make_dsn("amqps-consoomer", hosts, exchange, options.append(query.empty() ? "" : "&").append(query));
}

} // namespace

std::string dsn_for(std::uint16_t port, std::string_view exchange, std::string_view query) {
    return make_dsn("amqp-consoomer", address("127.0.0.1", port), exchange, query);
}

std::string certificate(std::string_view file) {
    static const std::string line = run_checked({source_path("scripts/certificates")});
    return line.substr(0, line.find('\n')).append("/").append(file);
}

std::string Broker::dsn(std::string_view exchange, std::string_view query) const {
    return dsn_for(port_, exchange, query);
}

std::string Broker::tls_dsn(std::string_view exchange, std::string_view query) const {
    return make_tls_dsn(address("localhost", tls_port()), exchange, query);
}

std::string Broker::version() const {
    return PeerConnection{port_, "/"}.broker_version();
}

std::string Broker::ctl(const std::vector<std::string>& arguments) const {
    return script("ctl", arguments);
}

std::string Broker::script(const std::string& verb, const std::vector<std::string>& arguments) const {
    std::vector<std::string> all{verb, std::to_string(port_)};
    all.insert(all.end(), arguments.begin(), arguments.end());
    return broker_script(all);
}

Broker shared_broker() {
    const char* port = std::getenv("CONSOOMER_TEST_BROKER_PORT");
    if (port == nullptr || *port == '\0') {
        throw std::runtime_error{"this test needs a broker: run scripts/test, or first "
                                 "export CONSOOMER_TEST_BROKER_PORT=$(scripts/broker start)"};
    }
    return Broker{to_port(port)};
}

PrivateBroker::PrivateBroker(const std::string& config, const std::string& plugins)
    : Broker{to_port(broker_script({"start"}, config, plugins))} {}

PrivateBroker::~PrivateBroker() {
    try {
        script("remove");
    } catch (const std::exception& error) {
        std::fputs(error.what(), stderr);
    }
}

void PrivateBroker::kill() const {
    script("kill");
}

void PrivateBroker::stop() const {
    script("stop");
}

void PrivateBroker::start() const {
    script("start");
}

void PrivateBroker::restart() const {
    stop();
    start();
}

void PrivateBroker::raise_memory_alarm() const {
    ctl({"set_vm_memory_high_watermark", "absolute", "1"});
}

void PrivateBroker::clear_memory_alarm() const {
    ctl({"set_vm_memory_high_watermark", "0.4"});
}

std::string ManagedBroker::api(const std::string& method, const std::string& path, const std::string& json) const {
    return run_checked({"curl", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--user",
                        "guest:guest", "--request", method, "--header", "content-type: application/json",
                        "--data-binary", "@-", management_url() + "/api/" + path},
                       {.input = json});
}

Cluster::Cluster(const std::string& config) {
    std::istringstream ports{broker_script({"cluster"}, config)};
    for (std::uint16_t port = 0; ports >> port;) {
        nodes_.push_back(std::make_unique<PrivateBroker>(Broker{port}));
    }
}

void Cluster::settle() const {
    broker_script({"settle", std::to_string(node(0).port())});
}

std::string Cluster::dsn(std::string_view exchange, std::string_view query) const {
    std::string hosts;
    for (const auto& node : nodes_) {
        hosts.append(hosts.empty() ? "" : ",").append(address("127.0.0.1", node->port()));
    }
    return make_dsn("amqp-consoomer", hosts, exchange, query);
}

TlsFront::TlsFront(std::string_view certificate_name, std::uint16_t target_port)
    : process_{{"/usr/bin/python3", source_path("tests/support/tls_front.py"), certificate(certificate_name),
                std::to_string(target_port)}} {
    if (!process_.wait_for_output(" is the port\n")) {
        throw std::runtime_error{"the TLS front did not start\n" + process_.err()};
    }
    port_ = to_port(process_.out());
}

std::string TlsFront::dsn(std::string_view host, std::string_view exchange, std::string_view query) const {
    return make_tls_dsn(address(host, port_), exchange, query);
}

bool TlsFront::saw_server_name(std::string_view name) const {
    return process_.out().find("server name " + std::string{name} + "\n") != std::string::npos;
}

} // namespace consoomer::testing
