#include <consoomer/field.hpp>

namespace consoomer {

Field::Field() noexcept = default;
Field::Field(const Field& other) = default;
Field::Field(Field&& other) noexcept = default;
Field& Field::operator=(const Field& other) = default;
Field& Field::operator=(Field&& other) noexcept = default;
Field::~Field() = default;

Field::Field(std::string text) noexcept : value_{std::move(text)} {}
Field::Field(std::string_view text) : value_{std::in_place_type<std::string>, text} {}
Field::Field(const char* text) : value_(text != nullptr ? Value{std::in_place_type<std::string>, text} : Value{}) {}

bool Field::operator==(const Field& other) const {
    return value_ == other.value_;
}

Table::Table() = default;
Table::Table(std::initializer_list<TableEntry> entries) : entries_{entries} {}
Table::Table(std::vector<TableEntry> entries) : entries_(std::move(entries)) {}
Table::Table(const Table& other) = default;
Table::Table(Table&& other) noexcept = default;
Table& Table::operator=(const Table& other) = default;
Table& Table::operator=(Table&& other) noexcept = default;
Table::~Table() = default;

void Table::set(std::string name, Field value) {
    for (TableEntry& entry : entries_) {
        if (entry.name == name) {
            entry.value = std::move(value);
            return;
        }
    }
    entries_.push_back({std::move(name), std::move(value)});
}

bool Table::erase(std::string_view name) {
    // The name may be a view of an entry that is about to move.
    return std::erase_if(entries_, [name = std::string{name}](const TableEntry& entry) { return entry.name == name; }) >
           0;
}

bool Table::operator==(const Table& other) const {
    return entries_ == other.entries_;
}

} // namespace consoomer
