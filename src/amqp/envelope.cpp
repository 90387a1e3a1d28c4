#include <consoomer/envelope.hpp>

#include <vector>

namespace consoomer {

namespace {

/// Lets `make_shared` move the parts straight into place.
struct MovedContent : detail::Content {
    MovedContent(std::string&& its_body, Headers&& its_headers) noexcept
        : Content{std::move(its_body), std::move(its_headers)} {}
    MovedContent(std::string&& its_body, Headers&& its_headers, Properties&& its_properties) noexcept
        : Content{std::move(its_body), std::move(its_headers), std::move(its_properties)} {}
};

/// Lets `emplace_back` do the same for an entry.
struct MovedEntry {
    const detail::MovableEntry* source;

    operator TableEntry() const noexcept { return {std::move(source->name), std::move(source->value)}; }
};

Headers moved_headers(std::initializer_list<detail::MovableEntry> headers) {
    std::vector<TableEntry> entries;
    entries.reserve(headers.size());
    for (const detail::MovableEntry& header : headers) {
        entries.emplace_back(MovedEntry{&header});
    }
    return Headers{std::move(entries)};
}

} // namespace

Envelope::Envelope(std::string body, std::initializer_list<detail::MovableEntry> headers)
    : content_{std::make_shared<MovedContent>(std::move(body), moved_headers(headers))} {}

Envelope::Envelope(std::string body, std::initializer_list<detail::MovableEntry> headers, Properties properties)
    : content_{make_content(std::move(body), moved_headers(headers), std::move(properties))} {}

std::shared_ptr<const detail::Content> Envelope::make_content(std::string&& body, Headers&& headers,
                                                              Properties&& properties) {
    return std::make_shared<MovedContent>(std::move(body), std::move(headers), std::move(properties));
}

const detail::Content& Envelope::no_content() noexcept {
    static const detail::Content empty{};
    return empty;
}

} // namespace consoomer
