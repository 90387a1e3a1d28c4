#include "support/catch.hpp"
#include "support/paths.hpp"

#include <filesystem>
#include <regex>

using namespace consoomer::testing;

// A macro such as GetMessage renames what it meets, which compiles and then fails to link.
TEST_CASE("no public header has a name that windows.h takes for a macro") {
    const std::regex comment_or_text{R"(//.*|"[^"]*")"};
    const std::regex taken{R"(\b((min|max)\s*\(|(ERROR|DELETE|IN|OUT|OPTIONAL|interface|small|near|far|pascal)\b|)"
                           R"((Get|Send|Post|Peek|Dispatch)(Message|Object)\b))"};
    int headers = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator{source_path("include")}) {
        if (entry.is_regular_file()) {
            const std::string code = std::regex_replace(read_file(entry.path()), comment_or_text, "");
            std::smatch found;
            std::regex_search(code, found, taken);
            INFO(entry.path().string());
            CHECK(found.str().empty());
            ++headers;
        }
    }
    CHECK(headers > 50);
}
