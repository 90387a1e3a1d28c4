#include "sql/config/mysql_settings.hpp"
#include "support/sql_table.hpp"

namespace consoomer::testing {
namespace {

#ifdef CONSOOMER_WITH_MYSQL

TEST_CASE("MySQL's addresses are read as Doctrine's users write them") {
    const auto [dsn, shown] = GENERATE(table<std::string, std::string>({
        {"mysql://app:!ChangeMe!@127.0.0.1:3306/app?serverVersion=8.0.32&charset=utf8mb4",
         "mysql://app@127.0.0.1:3306/app"},
        {"mariadb://app:x@db/app?serverVersion=10.11.2-MariaDB&charset=utf8mb4\r\n", "mysql://app@db/app"},
        {"MySQL2://root:@db_1/my%20app?reconnect=true", "mysql://root@db_1/my%20app"},
        {"pdo-mysql://root@[::1]:3307/app?defaultTableOptions[charset]=utf8mb4", "mysql://root@[::1]:3307/app"},
        {"mysqli://app:x@localhost:3306/app?unix_socket=/run/db.sock", "mysql://app@%2Frun%2Fdb.sock/app"},
        {"mysql://app:x@/app?unix_socket=/cloudsql/a:b:c", "mysql://app@%2Fcloudsql%2Fa%3Ab%3Ac/app"},
        {"mysql://app@%2Frun%2Fdb.sock/app", "mysql://app@%2Frun%2Fdb.sock/app"},
        {"mysql://app:x@db/app?unix_socket=/run/db.sock", "mysql://app@db/app"},
        {"mysql://null?host=db&port=3307&user=me&password=x&dbname=app", "mysql://me@db:3307/app"},
    }));
    const sql::Database database = sql::parse_dsn(dsn).database;
    CHECK(database.driver == sql::Driver::mysql);
    CHECK(to_string(database) == shown);
}

TEST_CASE("A raw password for MySQL is read as PHP reads it") {
    const std::string password = GENERATE("a@b", "100%", "a:b", "!ChangeMe!", "a+b c", "a#b");
    CHECK(sql::parse_dsn("mysql://app:" + password + "@db/shop").database.password == password);
    CHECK(sql::parse_dsn("mysql://app:x@db/shop?password=a%26b").database.password == "a&b");
}

TEST_CASE("MySQL's TLS mode follows from each spelling of its options") {
    using sql::detail::TlsMode;
    const auto [address, mode] = GENERATE(table<std::string, TlsMode>({
        {"db/app", TlsMode::preferred},
        {"localhost/app", TlsMode::disabled},
        {"localhost:3306/app", TlsMode::preferred},
        {"db/app?ssl-mode=REQUIRED", TlsMode::required},
        {"db/app?sslmode=disable", TlsMode::disabled},
        {"db/app?sslmode=verify-full", TlsMode::verify_identity},
        {"db/app?ssl_mode=verify_ca&ssl_ca=/ca.pem", TlsMode::verify_ca},
        {"db/app?ssl_cert=/me.pem&ssl_key=/me.key", TlsMode::required},
        {"db/app?driverOptions[1009]=/ca.pem", TlsMode::verify_identity},
        {"db/app?driverOptions%5B1009%5D=/ca.pem&driverOptions[1014]=false", TlsMode::required},
        {"db/app?driverOptions[1014]=1&ssl_ca=", TlsMode::preferred},
    }));
    CAPTURE(address);
    CHECK(sql::detail::tls_mode_of(sql::parse_dsn("mysql://" + address).database) == mode);
}

TEST_CASE("A wrong MySQL DSN is refused with its cause and without its password") {
    const auto [dsn, cause] = GENERATE(table<std::string, std::string>({
        {"mysql://app:s3cret@db", "no database"},
        {"mysql://app:s3cret/shop", "port"},
        {"mysql://app:s3cret/x@db/shop", "percent-encode"},
        {"mysql://app:s3cret@a,b/shop", "one host"},
        {"mysql://app:s3cret@a:1,b:2/shop", "one host"},
        {"mysql://app:s3cret@db;port=1/shop", "one host"},
        {"mysql://app:s3cret@[::1/shop", "one host"},
        {"mysql://app:s3cret%00@db/shop", "NUL"},
        {"mysql://db/shop?password=a&s3cret", "%26"},
        {"mysql://app:s3cret@localhost/shop?unix_socket=db.sock", "absolute"},
        {"mysql://app:s3cret@db/shop?ssl_mode=s3cret", "verify_identity"},
        {"mysql://app:s3cret@db/shop?ssl_mode=verify_ca", "needs ssl_ca"},
        {"mysql://app:s3cret@db/shop?ssl_mode=disabled&ssl_ca=/ca.pem", "need an ssl_mode"},
        {"mysql://app:s3cret@db/shop?sslrootcert=/ca.pem", "unknown option 'sslrootcert'"},
    }));
    CHECK_THROWS_WITH(sql::parse_dsn(dsn), ContainsSubstring(cause) && !ContainsSubstring("s3cret"));
}

TEST_CASE("A server without SKIP LOCKED is refused by its version") {
    using sql::detail::check_mysql_version;
    CHECK_THROWS_WITH(check_mysql_version("5.7.44", 50'744),
                      ContainsSubstring("5.7.44") && ContainsSubstring("MySQL 8"));
    CHECK_THROWS_AS(check_mysql_version("10.5.26-MariaDB", 100'526), sql::DatabaseError);
    CHECK_NOTHROW(check_mysql_version("10.6.0-MariaDB", 100'600));
    CHECK_NOTHROW(check_mysql_version("8.0.11", 80'011));
}

#else

TEST_CASE("A build without the MySQL driver says how to get it") {
    CHECK_THROWS_WITH(sql::parse_dsn("mysql://app:s3cret@db/shop"),
                      ContainsSubstring("-DCONSOOMER_WITH_MYSQL=ON") && !ContainsSubstring("s3cret"));
}

#endif

} // namespace
} // namespace consoomer::testing
