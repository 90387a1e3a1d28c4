#include "line_reader.hpp"

#include "errors.hpp"

#include <algorithm>
#include <utility>

namespace consoomer::cli {
namespace {

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

} // namespace

void LineReader::feed(std::string_view bytes) {
    buffer_.erase(0, start_).append(bytes);
    searched_ -= std::exchange(start_, 0);
}

std::optional<Line> LineReader::next() {
    if (lines_ == 0 && !overlong_ && (buffer_.starts_with("\xFF\xFE") || buffer_.starts_with("\xFE\xFF"))) {
        throw UsageError{"the input is UTF-16; convert it first, as with: iconv -f UTF-16 -t UTF-8"};
    }
    const std::size_t end = std::min(buffer_.find('\n', searched_), buffer_.size());
    std::string_view text = std::string_view{buffer_}.substr(start_, end - start_);
    if (end == buffer_.size() && (!finished_ || (text.empty() && !overlong_))) {
        searched_ = end;
        if (text.size() > limit_ + utf8_mark.size() + 1) {
            overlong_ = true;
            start_ = end;
        }
        return std::nullopt;
    }
    start_ = searched_ = std::min(end + 1, buffer_.size());
    // On any line, since each file that `cat` joined may start with one.
    if (text.starts_with(utf8_mark)) {
        text.remove_prefix(utf8_mark.size());
    }
    if (text.ends_with('\r')) {
        text.remove_suffix(1);
    }
    const bool too_long = std::exchange(overlong_, false) || text.size() > limit_;
    return Line{++lines_, too_long ? std::nullopt : std::optional{std::string{text}}};
}

} // namespace consoomer::cli
