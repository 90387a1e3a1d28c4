#include "mysql_text.hpp"

#include <mysql.h>

#include <charconv>

namespace consoomer::sql::detail {

namespace {

void append_literal(MYSQL* session, const std::string& value, std::string& statement) {
    statement += "_utf8mb4'";
    const std::size_t start = statement.size();
    statement.resize(start + (2 * value.size()) + 1);
    statement.resize(start + mysql_real_escape_string(session, &statement[start], value.data(), value.size()));
    statement += '\'';
}

} // namespace

std::string with_literals(st_mysql* session, std::string_view sql, const Parameters& parameters) {
    std::string statement;
    for (std::size_t at = sql.find_first_of("$'\"`"); at != std::string_view::npos; at = sql.find_first_of("$'\"`")) {
        std::size_t end = at + 1;
        std::size_t number = 0;
        if (sql[at] == '$') {
            const char* const digits = sql.data() + end;
            end += static_cast<std::size_t>(std::from_chars(digits, sql.data() + sql.size(), number).ptr - digits);
        } else {
            end = std::min(sql.find(sql[at], end), sql.size() - 1) + 1;
        }
        statement += sql.substr(0, number == 0 ? end : at);
        if (number != 0) {
            append_literal(session, parameters.at(number - 1), statement);
        }
        sql.remove_prefix(end);
    }
    statement += sql;
    return statement;
}

} // namespace consoomer::sql::detail
