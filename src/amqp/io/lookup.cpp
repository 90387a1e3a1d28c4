#include "lookup.hpp"

#include "event_loop_impl.hpp"
#include "platform/network.hpp"

#include <asio/ip/tcp.hpp>

namespace consoomer::detail {

namespace {

Task lookup_result(const Lookup::Done& done, std::vector<std::string> addresses, std::string error) {
    return [done, addresses = std::move(addresses), error = std::move(error)] { done(addresses, error); };
}

Task resolve_host(const std::string& host, const Lookup::Done& done) try {
    // The loop's own resolver would have to wait for a stuck lookup when it shuts down.
    asio::io_context context;
    std::vector<std::string> addresses;
    for (const auto& entry :
         asio::ip::basic_resolver<asio::ip::tcp, asio::io_context::executor_type>{context}.resolve(host, "0")) {
        addresses.push_back(entry.endpoint().address().to_string());
    }
    return lookup_result(done, std::move(addresses), "");
} catch (const std::exception& error) {
    return lookup_result(done, {}, error.what());
}

} // namespace

Lookup::Lookup(EventLoop& loop, const std::string& host, const Done& done) : call_{loop} {
    if (platform::is_ip_address(host)) {
        call_.continue_with(lookup_result(done, {host}, ""));
        return;
    }
    try {
        call_.start("consoomer-dns", [host, done] { return resolve_host(host, done); });
    } catch (const std::system_error& error) {
        call_.continue_with(lookup_result(done, {}, error.what()));
    }
}

} // namespace consoomer::detail
