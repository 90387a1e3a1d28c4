#include "table.hpp"

#include "text.hpp"

#include <algorithm>
#include <numeric>

namespace consoomer::cli {
namespace {

constexpr std::size_t gap = 2;
constexpr std::size_t narrowest = 8;

void shrink_to(std::size_t width, const std::vector<Column>& columns, std::vector<std::size_t>& widths) {
    for (std::size_t& column_width : widths) {
        column_width = std::min(column_width, std::max(width, narrowest));
    }
    for (std::size_t total = std::accumulate(widths.begin(), widths.end(), gap * (widths.size() - 1)); total > width;
         --total) {
        std::size_t* widest = nullptr;
        for (std::size_t i = 0; i < columns.size(); ++i) {
            if (columns[i].kind != Column::Kind::number && widths[i] > (widest != nullptr ? *widest : narrowest)) {
                widest = &widths[i];
            }
        }
        if (widest == nullptr) {
            return;
        }
        --*widest;
    }
}

std::string fitted(const std::string& cell, Column::Kind kind, std::size_t width) {
    const std::string text = kind == Column::Kind::class_name ? cut_start(cell, width) : cut_end(cell, width);
    const std::string padding(width - std::min(width, display_width(text)), ' ');
    return kind == Column::Kind::number ? padding + text : text + padding;
}

} // namespace

std::string render_table(const std::vector<Column>& columns, std::vector<Row> rows, std::optional<std::size_t> width) {
    Row& titles = *rows.emplace(rows.begin());
    for (const Column& column : columns) {
        titles.push_back(column.title);
    }
    std::vector<std::size_t> widths(columns.size());
    for (Row& row : rows) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
            row[i] = escaped(row[i]);
            widths[i] = std::max(widths[i], display_width(row[i]));
        }
    }
    if (width) {
        shrink_to(*width, columns, widths);
    }
    std::string table;
    for (const Row& row : rows) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
            table.append(fitted(row[i], columns[i].kind, widths[i])).append(gap, ' ');
        }
        table.erase(table.find_last_not_of(' ') + 1);
        table += '\n';
    }
    return table;
}

} // namespace consoomer::cli
