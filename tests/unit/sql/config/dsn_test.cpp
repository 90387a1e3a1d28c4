#include "sql/config/dsn.hpp"
#include "support/environment.hpp"
#include "support/sql_table.hpp"

#include <cstdlib>

namespace consoomer::testing {
namespace {

using sql::parse_dsn;

std::string refusal_of(const std::string& dsn) {
    return thrown_by<InvalidArgument>([&] { static_cast<void>(parse_dsn(dsn)); }).what();
}

sql::Options resolved(const std::string& dsn, const Table& options, const std::string& database_url) {
    return parse_dsn(sql::detail::resolve_dsn(dsn, options, database_url));
}

TEST_CASE("An SQL DSN gives the database and every option", "[postgres]") {
    const std::string scheme = GENERATE("postgresql", "postgres", "pgsql", "pdo-pgsql", "PostgreSQL");
    const auto options = parse_dsn(" " + scheme +
                                   "://app:p%2Fw@db:5433/shop?table_name=jobs&queue_name=a+b%26c&redeliver_timeout=90"
                                   "&auto_setup=false&use_notify=0&check_delayed_interval=250&prefetch=3"
                                   "&connect_timeout=1.5&query_timeout=7&sslmode=require\r\n");
    CHECK(to_string(options.database) == "postgresql://app@db:5433/shop");
    CHECK(options.database.password == "p/w");
    CHECK(options.database.parameters == std::map<std::string, std::string>{{"sslmode", "require"}});
    CHECK(options.table_name == "jobs");
    CHECK(options.queue_name == "a b&c");
    CHECK(options.redeliver_timeout == 90s);
    CHECK_FALSE(options.auto_setup);
    CHECK_FALSE(options.use_notify);
    CHECK(options.check_delayed_interval == 250ms);
    CHECK(options.prefetch == 3U);
    CHECK(options.connect_timeout == 1500ms);
    CHECK(options.query_timeout == 7s);
}

TEST_CASE("SQL addresses are read as people write them", "[postgres]") {
    const auto [dsn, shown] = GENERATE(table<std::string, std::string>({
        {"postgresql://[::1]:5433/shop", "postgresql://[::1]:5433/shop"},
        {"postgresql://a:1,b:2/shop", "postgresql://a:1,b:2/shop"},
        {"postgresql:///shop?host=/run/postgresql&user=me&password=x", "postgresql://me@%2Frun%2Fpostgresql/shop"},
        {"postgresql://db/shop?serverVersion=15&charset=utf8&driverOptions[12]=1", "postgresql://db/shop"},
        {"sqlite:///var/app.db", "sqlite:///var/app.db"},
        {"sqlite:////var/app.db", "sqlite:///var/app.db"},
        {"sqlite:///./app.db?charset=utf8", "sqlite:///./app.db"},
        {"sqlite:///home/a@b/my%20app.db", "sqlite:///home/a@b/my app.db"},
    }));
    CHECK(to_string(parse_dsn(dsn).database) == shown);
}

TEST_CASE("A raw password is read as PHP reads it", "[postgres]") {
    const std::string password = GENERATE("a@b", "100%", "a:b", "!ChangeMe!", "a+b c", "a#b");
    const auto database = parse_dsn("postgresql://app:" + password + "@db/shop").database;
    CHECK(database.password == password);
    CHECK(database.host == "db");
}

TEST_CASE("A wrong SQL DSN is refused with its cause and without its password", "[postgres]") {
    const auto [dsn, cause] = GENERATE(table<std::string, std::string>({
        {"", "empty"},
        {"mssql://app:s3cret@db/shop", "other databases"},
        {"\"postgresql://app:s3cret@db/shop\"", "quotes"},
        {"postgresql://app:s3cret/x@db/shop", "percent-encode"},
        {"postgresql://app:x?s3cret@db/shop", "percent-encode"},
        {"postgresql://app:s3cret/shop", "port"},
        {"postgresql://app:s3cret%00@db/shop", "cannot be read"},
        {"postgresql://app:s3cret@[::1/shop", "cannot be read"},
        {"postgresql://db/shop?password=a&s3cret", "%26"},
        {"postgresql://app:s3cret@db/shop?queue=x", "did you mean 'queue_name'"},
        {"postgresql://app:s3cret@db/shop?queue_name=", "queue_name"},
        {"postgresql://app:s3cret@db/shop?queue_name=failed # old", "comment"},
        {"postgresql://app:s3cret@db/shop?queue_name=" + std::string(191, 'q'), "190"},
        {"postgresql://app:s3cret@db/shop?table_name=" + std::string(64, 't'), "63"},
        {"postgresql://app:s3cret@db/shop?redeliver_timeout=0", "redeliver_timeout"},
        {"postgresql://app:s3cret@db/shop?redeliver_timeout=1h", "seconds"},
        {"postgresql://app:s3cret@db/shop?auto_setup=maybe", "boolean"},
        {"postgresql://app:s3cret@db/shop?prefetch=0", "prefetch"},
        {"postgresql://app:s3cret@db/shop?query_timeout=0", "query_timeout"},
        {"sqlite:///:memory:", "in-memory://"},
        {"sqlite://app.db", "sqlite:///"},
        {"sqlite:///app.db?sslmode=require", "unknown option"},
        {"sqlite:///%kernel.project_dir%/var/app.db", "%kernel"},
        {"doctrine://legacy", "only doctrine://default"},
    }));
    CHECK_THAT(refusal_of(dsn), ContainsSubstring(cause) && !ContainsSubstring("s3cret"));
}

TEST_CASE("doctrine://default means DATABASE_URL", "[postgres]") {
    set_variable("DATABASE_URL", std::nullopt);
    CHECK_THAT(refusal_of("doctrine://default"), ContainsSubstring("DATABASE_URL, which is not set"));
    set_variable("DATABASE_URL", "mssql://app:s3cret@db/shop");
    CHECK_THAT(refusal_of("doctrine://default"), ContainsSubstring("DATABASE_URL: ") && !ContainsSubstring("s3cret"));
    set_variable("DATABASE_URL", "postgresql://app:s3cret@db:5432/shop?serverVersion=16&charset=utf8");
    const auto options = parse_dsn("doctrine://default?queue_name=failed");
    CHECK(to_string(options.database) == "postgresql://app@db:5432/shop");
    CHECK(options.queue_name == "failed");
    CHECK(resolved("doctrine://default", {}, "pgsql://db/shop?schema=public").database.parameters.empty());
    CHECK_THROWS_WITH(resolved("doctrine://default", {}, "pgsql://db/shop?sslmod=require"),
                      ContainsSubstring("sslmod"));
    CHECK(resolved("doctrine://default", {}, "sqlite:///other.db").database.name == "/other.db");
    set_variable("DATABASE_URL", std::nullopt);
}

TEST_CASE("A transport's query goes over its YAML options, and those over DATABASE_URL", "[postgres]") {
    const auto options =
        resolved("doctrine://default?queue_name=query",
                 {{"queue_name", "yaml"}, {"table_name", "a+b&c"}, {"use_notify", false}, {"redeliver_timeout", 5}},
                 "postgresql://app:p%40w@db/shop?table_name=url&query_timeout=3");
    CHECK(options.queue_name == "query");
    CHECK(options.table_name == "a+b&c");
    CHECK_FALSE(options.use_notify);
    CHECK(options.redeliver_timeout == 5s);
    CHECK(options.query_timeout == 3s);
    CHECK(options.database.password == "p@w");
    CHECK_THROWS_WITH(resolved("doctrine://default", {}, ""), ContainsSubstring("DATABASE_URL, which is not set"));
    CHECK_THROWS_WITH(resolved("sqlite:///a.db", {{"queue_nam", "x"}}, ""), ContainsSubstring("'queue_nam'"));
}

#ifdef CONSOOMER_TEST_WITHOUT_POSTGRESQL
TEST_CASE("A build without the PostgreSQL driver says how to get it") {
    const auto how = ContainsSubstring("-DCONSOOMER_WITH_POSTGRESQL=ON");
    CHECK_THROWS_WITH(parse_dsn("postgresql://app:s3cret@db/shop?sslmode=require"),
                      how && !ContainsSubstring("s3cret"));
    CHECK_THROWS_WITH(sql::Transport{sql::Options{}}, how);
}
#endif

} // namespace
} // namespace consoomer::testing
