#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace consoomer::cli {

struct Line {
    /// From 1, as an editor counts.
    std::size_t number = 0;
    /// Without its LF or CRLF. Nothing if it is longer than the limit.
    std::optional<std::string> text{};
};

/// Cuts a stream into lines as it arrives, and drops a UTF-8 byte order mark. It keeps no more of a line than the
/// limit.
class LineReader {
public:
    explicit LineReader(std::size_t limit) : limit_{limit} {}

    void feed(std::string_view bytes);
    /// There is no more input, so what is left is the last line.
    void finish() { finished_ = true; }

    /// The next whole line, if there is one yet. Throws a `UsageError` for UTF-16, before the first line.
    std::optional<Line> next();

private:
    std::size_t limit_;
    std::string buffer_;
    /// Offsets in the buffer: of the current line, and up to which it has no LF.
    std::size_t start_ = 0;
    std::size_t searched_ = 0;
    std::size_t lines_ = 0;
    bool overlong_ = false;
    bool finished_ = false;
};

} // namespace consoomer::cli
