#include "common/base64.hpp"
#include "support/catch.hpp"
#include "support/paths.hpp"
#include "support/wait.hpp"

#include <consoomer/consoomer.hpp>
#include <consoomer/detail/protocol/login_policy.hpp>

#include <algorithm>
#include <atomic>
#include <future>

namespace consoomer::testing {

namespace {

std::chrono::system_clock::time_point at_second(std::int64_t seconds) {
    return std::chrono::system_clock::time_point{std::chrono::seconds{seconds}};
}

std::optional<std::chrono::system_clock::time_point> expiry_of_claims(const std::string& claims) {
    std::string middle = detail::to_base64(claims);
    std::erase(middle, '=');
    std::ranges::replace(middle, '+', '-');
    std::ranges::replace(middle, '/', '_');
    return credentials_of({.credentials = [&] { return Credentials{.password = "eyJ9." + middle + ".c2ln"}; }})
        .expires_at;
}

} // namespace

TEST_CASE("a password file gives its password however an editor saved it", "[credentials]") {
    const TempDir folder;
    for (const char* content : {"s3 cret ", "s3 cret \n", "s3 cret \r\n\r\n", "\xEF\xBB\xBFs3 cret \r\n"}) {
        const Credentials credentials = credentials_of({.user = "app", .password_file = folder.write("p", content)});
        CHECK(credentials.user == "app");
        CHECK(credentials.password == "s3 cret ");
        CHECK_FALSE(credentials.expires_at);
    }
}

TEST_CASE("a password file that cannot be right is refused with the cause, and is not quoted", "[credentials]") {
    const TempDir folder;
    const std::vector<std::pair<std::string, std::string>> cases{
        {folder.file("missing"), "No such file"},
        {folder.path().string(), "ordinary file"},
        {folder.write("empty", "\n"), "is empty"},
        {folder.write("lines", "s3cret\nmore\n"), "more than one line"},
        {folder.write("wide", std::string_view{"\xFF\xFEs3cret\0", 9}), "UTF-16"},
        {folder.write("long", "s3cret" + std::string(70'000, 'x')), "64 KiB"}};
    for (const auto& [path, cause] : cases) {
        CHECK_THROWS_WITH(credentials_of({.password_file = path}), ContainsSubstring("password_file") &&
                                                                       ContainsSubstring(cause) &&
                                                                       !ContainsSubstring("s3cret"));
    }
}

TEST_CASE("a token's expiry is its exp claim, unless the callback gives one", "[credentials]") {
    CHECK((expiry_of_claims(R"({"exp":1700000000})") == at_second(1'700'000'000)));
    CHECK((expiry_of_claims(R"({"sub":"exp","a":"???>>>", "exp" : 1700000000.5})") == at_second(1'700'000'000)));
    for (const char* claims : {"{}", R"({"exp":"soon"})", R"({"exp":99999999999999999999999})", R"({"exp")"}) {
        CHECK_FALSE(expiry_of_claims(claims));
    }
    const auto with_expiry = [] { return Credentials{.password = "opaque", .expires_at = at_second(5)}; };
    CHECK((credentials_of({.credentials = with_expiry}).expires_at == at_second(5)));
}

TEST_CASE("settings that contradict a source of credentials are refused", "[credentials]") {
    const Options base{.connection = {.credentials = [] { return Credentials{}; }}};
    CHECK_THROWS_WITH(parse_dsn("amqp-consoomer:///x?password_file=p", base), ContainsSubstring("callback"));
    CHECK_THROWS_WITH(parse_dsn("amqps-consoomer:///x?password_file=p&sasl_method=external&ssl_cert=c&ssl_key=c"),
                      ContainsSubstring("sends no password"));
    CHECK(describe(parse_dsn("amqp-consoomer:///x")).at("login_retry_timeout") == Field{0.0});
    CHECK(describe(parse_symfony_dsn("amqp://h?password_file=p")).at("login_retry_timeout") == Field{120.0});
}

TEST_CASE("calls of a credentials callback take turns, but not behind one that is overdue", "[credentials]") {
    std::promise<void> release;
    std::atomic<int> calls{0};
    const CredentialsCallback callback = [&, released = release.get_future().share()] {
        if (++calls == 1) {
            released.wait_for(patience);
        }
        return Credentials{};
    };
    const bool overdue = GENERATE(false, true);
    auto first = std::async(std::launch::async, [&, copy = callback] {
        return copy({.deadline = overdue ? Clock::now() + 20ms : Clock::time_point::max()});
    });
    REQUIRE(wait_until([&] { return calls == 1; }));
    if (overdue) {
        callback({});
    } else {
        CHECK_THROWS_AS(callback({.deadline = Clock::now() + 20ms}), Timeout);
    }
    CHECK(calls == (overdue ? 2 : 1));
    release.set_value();
    first.get();
    CHECK_NOTHROW(callback({}));
}

TEST_CASE("refusals are retried for a time that starts anew after a login", "[credentials]") {
    const Clock::time_point start{1h};
    detail::RefusalWindow window{60s};
    CHECK(window.allows_retry(start));
    CHECK(window.allows_retry(start + 59s));
    CHECK_FALSE(window.allows_retry(start + 60s));
    CHECK_FALSE(window.allows_retry(start + 10min));
    window.on_login();
    CHECK(window.allows_retry(start + 11min));
    CHECK_FALSE(detail::RefusalWindow{0s}.allows_retry(start));
}

TEST_CASE("a token is renewed at half of its remaining time, and only by a better one", "[credentials]") {
    const auto now = at_second(1000);
    CHECK(detail::renewal_pause(now + 10min, now) == 5min);
    CHECK(detail::renewal_pause(now + 1ms, now) == 250ms);
    CHECK(detail::renewal_pause(now + 100h, now) == 1h);
    CHECK(detail::renewal_pause(now - 1s, now) == 5s);

    const Credentials current{.password = "a", .expires_at = now + 1min};
    CHECK(detail::is_worth_sending({.password = "b", .expires_at = now + 30s}, current, true, now));
    CHECK_FALSE(detail::is_worth_sending(current, current, true, now));
    CHECK_FALSE(detail::is_worth_sending({.password = "b", .expires_at = now - 1s}, current, false, now));
    CHECK_FALSE(detail::is_worth_sending({.password = "half of a tok"}, current, true, now));
    CHECK(detail::is_worth_sending({.password = "opaque"}, current, false, now));
}

TEST_CASE("an outage fails readiness, and a stuck handler liveness", "[probes]") {
    CHECK(why_not_ready({.connected = false}));
    CHECK(why_not_ready({.connected = true, .blocked = true}));
    CHECK_FALSE(why_not_ready({.connected = true, .stuck_handlers = 1}));
    CHECK_FALSE(why_not_live({.connected = false, .blocked = true, .longest_handler = 29min}));
    CHECK(why_not_live({.connected = true, .stuck_handlers = 1}));
    CHECK(why_not_live({.connected = true, .longest_handler = 31min}));
    CHECK_FALSE(why_not_live({.longest_handler = 100h}, {.stuck_after = 0s}));
}

} // namespace consoomer::testing
