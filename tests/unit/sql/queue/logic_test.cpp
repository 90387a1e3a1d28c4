#include "sql/queue/claims.hpp"
#include "sql/queue/search.hpp"
#include "support/sql_table.hpp"

namespace consoomer::testing {
namespace {

using namespace sql::detail;

constexpr Seconds noon{1'800'000'000s};
constexpr Clock::time_point start{1000h};

Field random_field(Random& random, int depth) {
    switch (random.below(depth < 3 ? 7 : 5)) {
    case 0:
        return random.bytes(random.below(20));
    case 1:
        return random.text(random.below(20), "ab\"\\/,{}\n");
    case 2:
        return static_cast<std::int64_t>(random());
    case 3:
        return random.chance(0.5);
    case 4:
        return {};
    case 5:
        return Array{random_field(random, depth + 1), random_field(random, depth + 1)};
    default:
        return Table{{"b", random_field(random, depth + 1)}, {"a", random_field(random, depth + 1)}};
    }
}

TEST_CASE("Any body and headers become text that a column can hold, and come back") {
    Random random;
    for (int round = 0; round < 500; ++round) {
        Headers headers{{"type", "App\\Ping"}};
        for (std::size_t i = random.below(5); i > 0; --i) {
            headers.set(random.text(6), random_field(random, 0));
        }
        const std::string body = random.chance(0.5) ? random.bytes(random.below(10)) : random.text(random.below(10));
        const Columns columns = encode(Envelope{body, headers});
        const std::string both = columns.body + columns.headers;
        const auto back = decode(columns);
        REQUIRE(
            (is_utf8(both) && both.find('\0') == std::string::npos && back.body == body && back.headers == headers));
    }
}

TEST_CASE("Columns look as Symfony writes them, with the type first") {
    const Columns plain = encode(Envelope{"{}", {{"a", "b"}, {"type", "App\\Ping"}}, {.content_type = "text/x"}});
    CHECK(plain.headers == R"({"type":"App\\Ping","a":"b","Content-Type":"text/x"})");
    const Columns binary = encode(Envelope{std::string{"\0\xFF", 2}});
    CHECK(binary.body == "AP8=");
    CHECK(binary.headers == R"({"X-Consoomer-Body-Encoding":"base64"})");
    CHECK(decode_headers("[]").empty());
    CHECK(decode({"not base64", binary.headers}).body == "not base64");
}

TEST_CASE("Headers that are no JSON object are passed on as text") {
    const std::string column =
        GENERATE(as<std::string>{}, "", "{", "null", "[1]", "a:0:{}", "{\"a\":\"\xFF\"}",
                 "{\"a\":" + std::string(100'000, '[') + std::string(100'000, ']') + ",\"b\":1}");
    const auto content = decode({"body", column});
    CHECK(content.headers == Headers{{std::string{sql::raw_headers_header}, column}});
    CHECK(decode(encode(Envelope{content.body, content.headers})).headers == content.headers);
}

TEST_CASE("A due time is a whole second, and never early") {
    CHECK(due_at(noon + 999ms, 0ms) == noon);
    CHECK(due_at(noon + 999ms, -5000ms) == noon);
    CHECK(due_at(noon, 2000ms) == noon + 2s);
    CHECK(due_at(noon + 1ms, 2000ms) == noon + 3s);
    CHECK(due_at(noon + 500ms, 1ms) == noon + 1s);
    CHECK(to_column(noon) == "2027-01-15 08:00:00");
    CHECK(from_column("2027-01-15 08:00:00.000000") == noon);
}

TEST_CASE("A claim is settled once, and is kept until that is written") {
    Claims claims;
    const ClaimId first = claims.add(7, noon);
    const ClaimId second = claims.add(8, noon);
    CHECK(claims.settle(first, Settlement::remove));
    CHECK_FALSE(claims.settle(first, Settlement::release));
    claims.release_all();
    claims.mark_written(1);
    REQUIRE(claims.unwritten().size() == 1);
    CHECK(claims.unwritten()[0].claim_id == second);
    CHECK(claims.unwritten()[0].settlement == Settlement::release);
    CHECK(claims.held() == 0);
}

TEST_CASE("A renewal with an unknown outcome is repeated as it was") {
    Claims claims;
    const ClaimId claim_id = claims.add(7, noon);
    CHECK(claims.begin_renewal(noon).empty());
    CHECK(claims.begin_renewal(noon + 5s).at(0).attempted == noon + 5s);
    CHECK(claims.begin_renewal(noon + 20s).at(0).attempted == noon + 5s);
    CHECK(claims.is_safe(claim_id, noon + 10s, 10s));
    CHECK_FALSE(claims.is_safe(claim_id, noon + 11s, 10s));
    claims.end_renewal(claim_id, true);
    CHECK(claims.begin_renewal(noon + 20s).at(0).attempted == noon + 20s);
    claims.end_renewal(claim_id, false);
    CHECK_FALSE(claims.settle(claim_id, Settlement::remove));
}

TEST_CASE("An idle search waits for an announcement, a due row or its interval") {
    Search search{std::nullopt, 60s};
    const auto pass = [&search](Clock::time_point now, std::optional<Duration> until_due) {
        search.begin_step(now, noon);
        search.end_step(now);
        search.end_pass(now, until_due);
    };
    CHECK(search.next_step() <= start);
    pass(start, std::nullopt);
    CHECK(search.next_step() == start + 1s); // one second look, for rows that were locked
    pass(start + 1s, std::nullopt);
    CHECK(search.next_step() == start + 61s);
    pass(start + 61s, 7s);
    CHECK(search.next_step() == start + 68s);
    search.announce();
    CHECK(search.next_step() <= start + 61s);
}

TEST_CASE("A search goes on behind the rows that it leaves, and rests in proportion to them") {
    Search search{std::vector<std::string>{"Ours"}, 0s};
    const StoredRow usual{.id = 1, .available_at = "t", .columns = {.headers = R"({"type":"Theirs","a":"b"})"}};
    const StoredRow unusual{.id = 2, .available_at = "t", .columns = {.headers = R"({"a":"b","type":"Theirs"})"}};
    CHECK(search.begin_step(start, noon) == nullptr);
    CHECK(search.wants({}, "Ours"));
    CHECK(search.wants({}, ""));
    CHECK_FALSE(search.wants(usual, "Theirs"));
    search.end_step(start);

    const PassedOver* passed_over = search.begin_step(start, noon);
    CHECK_FALSE(search.wants(unusual, "Theirs"));
    CHECK(passed_over->leads == std::set<std::string>{R"({"type":"Theirs")"});
    CHECK(passed_over->position->second == 2);
    search.end_step(start + 2s);
    search.end_pass(start + 2s, std::nullopt);
    search.announce();
    CHECK(search.next_step() == start + 10s);
    CHECK_FALSE(search.begin_step(start + 10s, noon)->position);
}

} // namespace
} // namespace consoomer::testing
