#pragma once

#include "dsn_text.hpp"
#include "platform/network.hpp"

#include <consoomer/options.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Splits a DSN into its parts. No error here quotes any of them.
namespace consoomer::detail::dsn {

inline constexpr std::size_t longest_dsn = std::size_t{64} << 10U;

/// Views into the DSN, not yet percent-decoded.
struct Url {
    bool tls = false;
    /// `amqp://` or `amqps://`.
    bool stock_scheme = false;
    std::optional<std::string_view> credentials{};
    std::string_view hosts{};
    /// With its leading slash, if there is a path at all.
    std::string_view path{};
    std::string_view query{};
};

[[noreturn]] inline void refuse_ambiguous() {
    refuse("the DSN is ambiguous, since it has an '@' after a '/', '?' or '#'; percent-encode those in the user and "
           "password (%2F, %3F, %23), and write an '@' in a name or value as %40");
}

/// The DSN without outer white space.
inline std::string_view cleaned(std::string_view dsn) {
    if (dsn.size() > longest_dsn) {
        refuse("the DSN is longer than 64 KiB; set long lists through Options instead");
    }
    dsn = trimmed(dsn);
    if (dsn.empty()) {
        refuse("the DSN is empty; it looks like amqp-consoomer://user:password@host:5672/vhost/exchange?queue=name");
    }
    if (has_quote_at_an_end(dsn) || dsn.starts_with('<')) {
        refuse("the DSN has leftover quotes or angle brackets around it; remove them");
    }
    if (has(dsn, "%env(")) {
        refuse("the DSN holds a %env(...)% placeholder that nothing has resolved; put its value there");
    }
    if (dsn.starts_with('$') || dsn.find('}', dsn.find("${")) != npos) {
        refuse("the DSN holds a ${VAR} that nothing has expanded; put its value there, or write the '$' as %24");
    }
    if (std::ranges::any_of(dsn, [](char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7F; })) {
        refuse("the DSN has a line break, tab or other control character inside it; remove or percent-encode it");
    }
    return dsn;
}

inline Url split_url(std::string_view dsn) {
    dsn = cleaned(dsn);
    const std::size_t scheme_end = dsn.find("://");
    const std::string scheme = scheme_end == npos ? "" : lower_case(dsn.substr(0, scheme_end));
    Url url{.tls = scheme.starts_with("amqps"), .stock_scheme = scheme == "amqp" || scheme == "amqps"};
    if (!url.stock_scheme && scheme != "amqp-consoomer" && scheme != "amqps-consoomer") {
        refuse(has(scheme, "=") || has(scheme, ": ")
                   ? "the DSN starts with a variable's name, as in NAME=...; give only its value"
                   : "the DSN must start with the scheme amqp-consoomer://, or amqps-consoomer:// for TLS");
    }

    std::string_view rest = dsn.substr(scheme_end + 3);
    url.hosts = rest.substr(0, rest.find_first_of("/?#"));
    rest.remove_prefix(url.hosts.size());
    url.path = rest.substr(0, rest.find('?'));
    url.query = rest.substr(std::min(url.path.size() + 1, rest.size()));
    if (const std::size_t at = url.hosts.rfind('@'); at != npos) {
        url.credentials = url.hosts.substr(0, at);
        url.hosts.remove_prefix(at + 1);
    }
    if (has(url.path, "@") || (has(url.path, "#") && has(url.query, "@"))) {
        refuse_ambiguous();
    }
    if (has(url.path, "#")) {
        refuse("the DSN has a '#' before its query; percent-encode it as %23");
    }
    return url;
}

/// Whether what follows an '@' in the query would complete a DSN as well.
inline bool has_second_reading(const Url& url, bool path_is_required) {
    const std::vector<std::string_view> parts = split(url.query, '@');
    return std::any_of(parts.begin() + 1, parts.end(), [path_is_required](std::string_view tail) {
        const std::string_view hosts = tail.substr(0, tail.find_first_of("/?"));
        return is_word(hosts, "-._:,[]%") && (!path_is_required || tail.substr(hosts.size()).starts_with('/'));
    });
}

/// With or without a zone, as in `fe80::1%eth0`.
inline bool is_ipv6(std::string_view name) {
    return is_word(name, ":.%-_") && platform::is_ipv6_address(std::string{name.substr(0, name.find('%'))});
}

inline bool is_host_name(std::string_view name) {
    return !name.empty() && name.size() <= 255 && is_word(name, "-._");
}

/// One of `name`, `name:port`, `[address]`, `[address]:port` and `:port`.
inline Host read_host(std::string_view text) {
    Host host;
    std::size_t name_end = std::min(text.find(':'), text.size());
    if (text.starts_with('[')) {
        name_end = text.find(']') == npos ? 0 : text.find(']') + 1;
        host.name = name_end == 0 ? "" : percent_decoded(text.substr(1, name_end - 2), Dialect::consoomer, "the host");
        if (!is_ipv6(host.name)) {
            refuse("the DSN's host starts with '[' but is not an IPv6 address in brackets, such as [::1]");
        }
    } else if (std::ranges::count(text, ':') > 1) {
        refuse("the DSN's host has several ':'; put an IPv6 address in brackets, and an '@' after the password");
    } else if (name_end > 0 || text.empty()) {
        host.name = text.substr(0, name_end);
        if (!is_host_name(host.name)) {
            refuse("a host of the DSN is empty or has more than letters, digits, '-', '.' and '_' in it; separate "
                   "hosts with a bare ',', and put a '/' before the vhost");
        }
    }
    if (name_end < text.size()) {
        host.port = text[name_end] == ':' ? to_number<std::uint16_t>(text.substr(name_end + 1)) : std::nullopt;
        if (host.port.value_or(0) == 0) {
            refuse("the DSN's port must be a number from 1 to 65535; if that is the password, put '@' and the host "
                   "after it, and percent-encode any '/', '?' or '#' in it");
        }
    }
    return host;
}

inline std::vector<Host> read_hosts(std::string_view text) {
    std::vector<Host> hosts;
    for (const std::string_view host : split(text, ',')) {
        hosts.push_back(read_host(host));
    }
    return hosts;
}

inline void read_credentials(const Url& url, Dialect dialect, ConnectionOptions& connection) {
    const std::string_view credentials = url.credentials.value_or("");
    const std::size_t colon = credentials.find(':');
    if (const std::string_view user = credentials.substr(0, colon); !user.empty()) {
        connection.user = percent_decoded(user, dialect, "the DSN's user");
    }
    if (colon != npos) {
        connection.password = percent_decoded(credentials.substr(colon + 1), dialect, "the DSN's password");
    }
}

} // namespace consoomer::detail::dsn
