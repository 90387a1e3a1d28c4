#include <consoomer/dsn.hpp>

#include "common/log.hpp"
#include "dsn_print.hpp"
#include "dsn_read.hpp"
#include "dsn_symfony.hpp"
#include "dsn_url.hpp"
#include "dsn_validate.hpp"

#include <ostream>
#include <string>
#include <string_view>
#include <utility>

namespace consoomer {

namespace {

namespace dsn = detail::dsn;

Options lay_dsn_over(Options options, const dsn::Url& url, const Table& beneath, dsn::Dialect dialect) {
    const bool path_is_required = dialect == dsn::Dialect::consoomer && options.topology.exchange.empty();
    if (dsn::has_second_reading(url, path_is_required)) {
        dsn::refuse_ambiguous();
    }

    dsn::Warnings warnings;
    try {
        options.tls.enabled = options.tls.enabled || url.tls;
        if (!url.hosts.empty()) {
            options.connection.hosts = dsn::read_hosts(url.hosts);
        }
        if (dialect == dsn::Dialect::symfony) {
            dsn::SymfonyReader{options, warnings}.read_dsn(url, beneath);
        } else {
            dsn::read_consoomer_dsn(url, beneath, options, warnings);
        }
        validate(options);
    } catch (const InvalidArgument&) {
        // What comes before such an '@' may be the password, so the error must not quote it.
        if (dsn::has(url.query, "@")) {
            dsn::refuse_ambiguous();
        }
        throw;
    }

    if (url.stock_scheme && dialect == dsn::Dialect::consoomer) {
        warnings.emplace_back("the scheme amqps:// is deprecated; write amqps-consoomer://");
    }
    for (const std::string& warning : warnings) {
        detail::Log{options.logger}.warn(warning);
    }
    return options;
}

} // namespace

Options parse_dsn(std::string_view dsn, Options base, const Table& options) {
    const dsn::Url url = dsn::split_url(dsn);
    if (url.stock_scheme && !url.tls) {
        dsn::refuse("the scheme amqp:// is Symfony's, whose options differ; write amqp-consoomer://, or read a Symfony "
                    "DSN with parse_symfony_dsn");
    }
    return lay_dsn_over(std::move(base), url, options, dsn::Dialect::consoomer);
}

Options parse_symfony_dsn(std::string_view dsn, Options base, const Table& options) {
    const dsn::Url url = dsn::split_url(dsn);
    return lay_dsn_over(std::move(base), url, options,
                        url.stock_scheme ? dsn::Dialect::symfony : dsn::Dialect::consoomer);
}

void validate(const Options& options) {
    dsn::check_options(options);
}

Table describe(const Options& options) {
    return dsn::effective_table_of(options);
}

std::string to_string(const Options& options) {
    return dsn::redacted_dsn_of(options);
}

std::ostream& operator<<(std::ostream& out, const Options& options) {
    return out << to_string(options);
}

} // namespace consoomer
