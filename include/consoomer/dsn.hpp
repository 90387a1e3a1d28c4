#pragma once

#include <consoomer/export.hpp>
#include <consoomer/field.hpp>
#include <consoomer/options.hpp>

#include <iosfwd>
#include <string>
#include <string_view>

// docs/options.md has the grammar and every option. Nothing here opens a file or a socket, and all is thread-safe.
namespace consoomer {

/// Lays an `amqp-consoomer://` or `amqps-consoomer://` DSN over `base` and validates the result.
/// `options` lies between the two. It holds the query's keys as nested tables and arrays, as the `options:` of a YAML
/// file does; arguments keep their types, and a null means "not given".
/// Throws `InvalidArgument`, which names the cause and never shows any part of the password.
[[nodiscard]] CONSOOMER_API Options parse_dsn(std::string_view dsn, Options base = {}, const Table& options = {});

/// Like `parse_dsn`, and also takes `amqp://` and `amqps://`, which here mean Symfony Messenger's stock transport: its
/// option names and defaults, and so its exchange, queues and bindings.
[[nodiscard]] CONSOOMER_API Options parse_symfony_dsn(std::string_view dsn, Options base = {},
                                                      const Table& options = {});

/// Throws `InvalidArgument`, naming the option, if `options` cannot work. `Transport` calls it.
CONSOOMER_API void validate(const Options& options);

/// The options in effect, without the password: `hosts` (an array of tables with `host` and `port`), `user`, `vhost`,
/// `exchange`, and every option under its DSN name, in the DSN's units. Seconds are doubles, other numbers are
/// `std::int64_t`. `queue_type` and `connection_name` are null unless they were given.
[[nodiscard]] CONSOOMER_API Table describe(const Options& options);

/// A DSN with the options that differ from the defaults, and `***` for the password. Safe to log.
[[nodiscard]] CONSOOMER_API std::string to_string(const Options& options);
CONSOOMER_API std::ostream& operator<<(std::ostream& out, const Options& options);

} // namespace consoomer
