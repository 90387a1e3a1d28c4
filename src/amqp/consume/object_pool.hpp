#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace consoomer::detail {

/// The memory of settled messages, kept for the next ones: allocating it is a third of what a small message costs.
/// Not thread-safe.
template <class Part>
class ObjectPool {
public:
    static constexpr std::size_t most = 1024;

    /// Others may still hold it.
    void offer(std::shared_ptr<Part> part) {
        if (parts_.size() < most) {
            parts_.push_back(std::move(part));
        }
    }

    void take_over(ObjectPool& other) {
        for (std::shared_ptr<Part>& part : other.parts_) {
            offer(std::move(part));
        }
        other.clear();
    }

    /// One that nobody else holds, as it was left; null if there is none.
    [[nodiscard]] std::shared_ptr<Part> take() {
        for (; !parts_.empty(); parts_.pop_back()) {
            if (parts_.back().use_count() == 1) {
                // Reading the count orders nothing. Dropping a copy puts us after all that the last holder did.
                std::shared_ptr<Part> part = parts_.back();
                parts_.pop_back();
                return part;
            }
        }
        return nullptr;
    }

    void clear() noexcept { parts_.clear(); }

private:
    std::vector<std::shared_ptr<Part>> parts_;
};

} // namespace consoomer::detail
