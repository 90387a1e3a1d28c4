#include "random.hpp"

#include <cstdio>
#include <cstdlib>

namespace consoomer::testing {
namespace {

std::uint64_t fresh_number() {
    std::random_device device;
    return std::uniform_int_distribution<std::uint64_t>{}(device);
}

std::uint64_t seed_of_this_run() {
    static const std::uint64_t seed = [] {
        const char* given = std::getenv("CONSOOMER_TEST_SEED");
        const std::uint64_t chosen = given != nullptr ? std::stoull(given) : fresh_number();
        std::puts(("To repeat the random cases, set CONSOOMER_TEST_SEED=" + std::to_string(chosen)).c_str());
        std::fflush(stdout);
        return chosen;
    }();
    return seed;
}

} // namespace

std::string unique_name(std::string_view prefix) {
    return std::string{prefix} + "-n" + std::to_string(fresh_number() % 100'000'000'000'000);
}

Random::Random() : std::mt19937_64{seed_of_this_run()} {}

std::string Random::bytes(std::size_t length) {
    std::string result(length, '\0');
    for (char& byte : result) {
        byte = static_cast<char>((*this)());
    }
    return result;
}

std::string Random::text(std::size_t length, std::string_view alphabet) {
    std::string result(length, '\0');
    for (char& letter : result) {
        letter = pick(alphabet);
    }
    return result;
}

} // namespace consoomer::testing
