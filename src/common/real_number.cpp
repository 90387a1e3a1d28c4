#include "real_number.hpp"

#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <locale>
#include <string>
#include <type_traits>

namespace consoomer::detail {

template <class Real>
std::optional<Real> to_real(std::string_view text) {
    Real number{};
#ifdef _LIBCPP_VERSION
    // Its from_chars has no floating point before libc++ 20 and macOS 26. strtod takes more, which is refused first.
    if (text.empty() || text.front() == '+' || text.find_first_of(" \t\n\v\f\rxX") != std::string_view::npos) {
        return std::nullopt;
    }
    static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", locale_t{});
    const std::string terminated{text};
    char* end = nullptr;
    errno = 0;
    if constexpr (std::is_same_v<Real, float>) {
        number = strtof_l(terminated.c_str(), &end, c_locale);
    } else {
        number = strtod_l(terminated.c_str(), &end, c_locale);
    }
    const bool fits = errno != ERANGE || (number != 0 && std::isfinite(number));
    return fits && end == terminated.c_str() + terminated.size() ? std::optional{number} : std::nullopt;
#else
    const char* const end = text.data() + text.size();
    const auto result = std::from_chars(text.data(), end, number); // NOLINT(*-stringview-data-usage)
    return result.ec == std::errc{} && result.ptr == end ? std::optional{number} : std::nullopt;
#endif
}

template std::optional<float> to_real(std::string_view);
template std::optional<double> to_real(std::string_view);

} // namespace consoomer::detail
