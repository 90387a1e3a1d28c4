#include "support/catch.hpp"

#include "common/trace_scope.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/envelope.hpp>

using namespace consoomer;
using namespace std::chrono_literals;

TEST_CASE("an envelope is a value: with() leaves the original as it was") {
    const Envelope original{"body", {{"a", 1}}};
    const Envelope changed =
        original.with(DelayStamp{1s}).with(DelayStamp{2s}).with_header("a", "b").with_body("other");
    CHECK(original.stamp<DelayStamp>() == nullptr);
    CHECK(original.headers().integer("a") == 1);
    CHECK(original.body() == "body");
    CHECK(changed.stamp<DelayStamp>()->delay == 2s);
    CHECK(changed.headers().size() == 1);
    CHECK(changed.headers().text("a") == "b");
    CHECK(changed.body() == "other");
    CHECK(Envelope{}.body().empty());
}

TEST_CASE("headers in braces give the same envelope as a table, and leave their sources as they were") {
    const std::string name(40, 'n');
    Field value{std::string(40, 'v')};
    const Headers expected{{name, value}, {"list", Array{1, "two"}}, {"none", nullptr}};
    const TableEntry entry{name, value};
    const std::initializer_list<TableEntry> list{entry, {"list", Array{1, "two"}}, {"none", nullptr}};

    const std::vector<Envelope> envelopes{
        Envelope{"body", {{name, value}, {"list", Array{1, "two"}}, {"none", nullptr}}},
        Envelope{"body",
                 {{.name = name, .value = value}, {.name = "list", .value = Array{1, "two"}}, {.name = "none"}}},
        Envelope{"body", {entry, {"list", Array{1, "two"}}, {"none", {}}}},
        Envelope{"body", list},
        Envelope{"body", list},
        Envelope{"body", {expected}}};
    for (const Envelope& envelope : envelopes) {
        CHECK((envelope.headers() == expected));
    }
    CHECK(value.text() == std::string(40, 'v'));
    const Envelope typed{"body", {}, {.type = "Ping"}};
    CHECK(typed.headers().empty());
    CHECK(typed.properties().type == "Ping");
}

TEST_CASE("a field keeps its type, and reads as an integer of any width") {
    CHECK(Field{"text"}.get_if<std::string>() != nullptr);
    CHECK((Field{static_cast<const char*>(nullptr)} == Field{}));
    CHECK(Field{std::uint8_t{7}}.integer() == 7);
    CHECK_FALSE(Field{std::uint8_t{7}} == Field{7});
    CHECK_FALSE(Field{UINT64_MAX}.integer());
    CHECK_FALSE(Field{true}.integer());
    CHECK(Field{Bytes{"raw"}}.text() == "raw");
    CHECK_THROWS_WITH(Table{}.at("absent"), ContainsSubstring("'absent'"));
}

TEST_CASE("text for logs cannot forge a line or steer a terminal") {
    CHECK(detail::printable("a\nb\x1b[2J") == "a\\x0ab\\x1b[2J");
    CHECK(detail::printable("Grüße 🎉") == "Grüße 🎉");
    CHECK(detail::printable("\xc2\x9b\xff\xe2\x82") == "\\xc2\\x9b\\xff\\xe2\\x82");
    CHECK(detail::is_utf8("Grüße 🎉"));
    CHECK_FALSE(detail::is_utf8("ascii\x80"));
    CHECK_FALSE(detail::is_utf8("\xc0\x80"));
    CHECK_FALSE(detail::is_utf8("\xed\xa0\x80"));
}

TEST_CASE("only a valid traceparent passes from a handler's message to what it sends") {
    const auto passed_on = [](const std::string& traceparent) {
        return detail::traced_handle({}, "queue", Envelope{"in", {{"traceparent", traceparent}}}, [] {
            return detail::traced_send({}, "exchange", Envelope{"out"},
                                       [](const Envelope& sent) { return sent.headers(); });
        });
    };
    const std::string valid = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
    CHECK(passed_on(valid).text("traceparent") == valid);
    CHECK(passed_on(valid + "-more").empty());
    CHECK(passed_on("00-00000000000000000000000000000000-0123456789abcdef-01").empty());
    CHECK(passed_on("00-0123456789ABCDEF0123456789abcdef-0123456789abcdef-01").empty());
    CHECK(detail::handled_trace == nullptr);
}
