#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>
#include <string>
#include <string_view>

namespace consoomer::testing {

/// `prefix`, a dash, and letters and digits that no other call or process gets.
std::string unique_name(std::string_view prefix = "test");

/// The random source of a property test. Each run takes a new seed and prints it; CONSOOMER_TEST_SEED repeats one.
/// It is a standard generator too, for `std::shuffle` and the distributions.
class Random : public std::mt19937_64 {
public:
    Random();

    /// From `low` to `high`, both included.
    template <std::integral T>
    T between(T low, T high) {
        using Wide = std::conditional_t<std::signed_integral<T>, std::int64_t, std::uint64_t>;
        return static_cast<T>(std::uniform_int_distribution<Wide>{low, high}(*this));
    }
    /// From 0 to `count - 1`.
    std::size_t below(std::size_t count) { return between<std::size_t>(0, count - 1); }
    bool chance(double probability) { return std::bernoulli_distribution{probability}(*this); }

    template <class Range>
    auto pick(const Range& choices) {
        return *std::next(std::begin(choices), static_cast<std::ptrdiff_t>(below(std::size(choices))));
    }

    std::string bytes(std::size_t length);
    std::string text(std::size_t length, std::string_view alphabet = "abcdefghijklmnopqrstuvwxyz0123456789");
};

} // namespace consoomer::testing
