#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace consoomer::cli {

struct Column {
    enum class Kind {
        /// Never cut, and aligned to the right.
        number,
        /// May lose its end.
        text,
        /// May lose its start, which for a PHP class says least.
        class_name,
    };

    std::string title{};
    Kind kind = Kind::text;
};

using Row = std::vector<std::string>;

/// One line of titles and one for each row, with the cells escaped. The widest columns give way to fit `width`.
std::string render_table(const std::vector<Column>& columns, std::vector<Row> rows, std::optional<std::size_t> width);

} // namespace consoomer::cli
