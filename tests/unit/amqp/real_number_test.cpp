#include "support/catch.hpp"

#include "common/real_number.hpp"

#include <cmath>
#include <limits>

using consoomer::detail::to_real;

TEST_CASE("real numbers are read alike with every standard library") {
    CHECK(to_real<double>("0.1") == 0.1);
    CHECK(to_real<double>("-.5E+1") == -5.0);
    CHECK(to_real<double>("7.") == 7.0);
    CHECK(to_real<float>("0.1") == 0.1F);
    CHECK(to_real<double>("5e-324") == std::numeric_limits<double>::denorm_min());
    CHECK(to_real<double>("-INF") == -std::numeric_limits<double>::infinity());
    CHECK(std::isnan(to_real<double>("nan").value_or(0)));
    CHECK(to_real<double>(std::string_view{"1.25"}.substr(0, 3)) == 1.2);

    for (const char* refused : {"", ".", "-", "+1", " 1", "1 ", "1,5", "1e", "1.2.3", "0x10", "1e999", "1e-999"}) {
        INFO(refused);
        CHECK_FALSE(to_real<double>(refused));
    }
    CHECK_FALSE(to_real<float>("1e39"));
    CHECK_FALSE(to_real<double>({"1\0", 2}));
}
