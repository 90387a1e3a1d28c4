#include "fixture.hpp"

#include <payment.pb.h>

namespace consoomer::testing {
namespace {

using namespace messenger;

/// What Python prints for the expression, in which `Payment` is its generated class.
std::string python_protobuf(const std::string& expression, const std::string& input = {}) {
    return run_checked(
        {"/usr/bin/python3", "-B", "-c", "import ast; from payment_pb2 import Payment; print(" + expression + ')'},
        {.input = input, .directory = build_path("tests/interop/formats")});
}

TEST_CASE("protobuf messages travel both ways between Python and C++") {
    const std::string in_python = R"(Payment(account='acme', cents=-250, signature=b'\0\xff', tags=['a', 'b']))";
    Shop shop;
    Bus bus{quick_config(shop.dsn(), shop.log)};
    bus.declare<bank::Payment>("payment.made", ProtobufCodec<bank::Payment>{});
    bus.setup("default");
    shop.pika_publish("payment.made", python_protobuf("{'body': " + in_python + ".SerializeToString()[:-1]}"));
    shop.pika_publish("payment.made", python_protobuf("{'body': " + in_python + ".SerializeToString()}"));

    std::vector<bank::Payment> payments;
    Worker worker{bus, {}};
    worker.on<bank::Payment>([&](const bank::Payment& payment) { payments.push_back(payment); });
    work_until_settled(worker, 2);
    REQUIRE(payments.size() == 1);
    CHECK(payments[0].account() == "acme");
    CHECK(payments[0].cents() == -250);
    CHECK(payments[0].signature() == std::string{"\0\xFF", 2});
    CHECK(payments[0].tags_size() == 2);

    const PeerMessage cut = shop.peer.get(shop.name + ".failed.undecodable");
    CHECK(cut.body + 'b' == payments[0].SerializeAsString());
    CHECK_THAT(std::string{cut.headers.text("X-Consoomer-Undecodable").value_or("")},
               ContainsSubstring("bank.Payment"));

    bus.dispatch(payments[0]);
    const std::string received = shop.pika_literal();
    CHECK_THAT(received, ContainsSubstring("'content_type': 'application/protobuf'"));
    CHECK(python_protobuf("Payment.FromString(ast.literal_eval(input())['body']) == " + in_python, received) ==
          "True\n");
}

} // namespace
} // namespace consoomer::testing
