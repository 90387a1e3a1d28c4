#pragma once

#include <consoomer/export.hpp>
#include <consoomer/field.hpp>
#include <consoomer/options.hpp>

#include <iosfwd>
#include <string>
#include <string_view>

// docs/options.md has the grammar and every option. Nothing here opens a file or a socket, and all is thread-safe.
namespace consoomer {

/// Reads an `amqp-consoomer://` or `amqps-consoomer://` DSN, and checks the result.
///
/// It starts from `base`, applies `options`, and then applies the DSN, so the DSN wins. `options` has the same keys as
/// the DSN's query, as nested tables and arrays, like the `options:` of a YAML file. Arguments in it keep their types,
/// and a null counts as not set.
///
/// Throws `InvalidArgument` with the cause. The text never shows any part of the password.
[[nodiscard]] CONSOOMER_API Options parse_dsn(std::string_view dsn, Options base = {}, const Table& options = {});

/// Like `parse_dsn`, but it also takes `amqp://` and `amqps://`. It reads those as Symfony Messenger does, with
/// Symfony's option names and defaults, so both use the same exchange, queues and bindings.
[[nodiscard]] CONSOOMER_API Options parse_symfony_dsn(std::string_view dsn, Options base = {},
                                                      const Table& options = {});

/// Throws `InvalidArgument`, which names the option, if `options` cannot work. `Transport` calls it for you.
CONSOOMER_API void validate(const Options& options);

/// Lists the options in effect, without the password. The table has `hosts` (an array of tables with `host` and
/// `port`), `user`, `vhost`, `exchange`, and every option under its DSN name and in the DSN's unit. Seconds are
/// doubles, and other numbers are `std::int64_t`. `queue_type` and `connection_name` are null unless they were set.
[[nodiscard]] CONSOOMER_API Table describe(const Options& options);

/// Writes a DSN with the options that differ from the defaults. The password is shown as `***`, so it is safe to log.
[[nodiscard]] CONSOOMER_API std::string to_string(const Options& options);
CONSOOMER_API std::ostream& operator<<(std::ostream& out, const Options& options);

} // namespace consoomer
