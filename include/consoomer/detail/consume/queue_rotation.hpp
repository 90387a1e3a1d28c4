#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <utility>
#include <vector>

namespace consoomer::detail {

/// The prefetch of the queue at `index`: its share of `total`, and at least 1.
constexpr std::size_t prefetch_share(std::size_t total, std::size_t queues, std::size_t index) {
    return std::clamp<std::size_t>((total / queues) + (index < total % queues ? 1 : 0), 1, 65535);
}

/// A buffer for each queue, served in turn, so that a backlog in one cannot starve the others.
/// Each step takes constant time, however many queues there are.
template <class Item>
class QueueRotation {
public:
    explicit QueueRotation(std::size_t queues) : buffers_(queues) {}

    void push(std::size_t queue, Item item) { buffer_in_turn(queue).push_back(std::move(item)); }
    void push_front(std::size_t queue, Item item) { buffer_in_turn(queue).push_front(std::move(item)); }

    /// What `pop` would give. The rotation must not be empty.
    [[nodiscard]] Item& front() { return buffers_[turns_.front()].front(); }
    [[nodiscard]] const Item& front() const { return buffers_[turns_.front()].front(); }

    /// The rotation must not be empty.
    Item pop() {
        const std::size_t queue = turns_.front();
        if (buffers_[queue].size() > 1) { // first, since it can throw
            turns_.push_back(queue);
        }
        turns_.pop_front();
        Item item = std::move(buffers_[queue].front());
        buffers_[queue].pop_front();
        return item;
    }

    void clear() noexcept {
        turns_.clear();
        for (std::deque<Item>& buffer : buffers_) {
            buffer.clear();
        }
    }

    [[nodiscard]] bool empty() const noexcept { return turns_.empty(); }
    [[nodiscard]] bool empty(std::size_t queue) const { return buffers_[queue].empty(); }

private:
    std::deque<Item>& buffer_in_turn(std::size_t queue) {
        if (buffers_[queue].empty()) {
            turns_.push_back(queue);
        }
        return buffers_[queue];
    }

    std::vector<std::deque<Item>> buffers_;
    /// The queues that hold something.
    std::deque<std::size_t> turns_;
};

} // namespace consoomer::detail
