#include "shardline/base/threads/memory_budget.h"

#include <algorithm>

namespace shardline {

MemoryBudget::Lease::Lease(MemoryBudget& budget, std::uint64_t bytes)
    : budget_(budget), bytes_(std::min(bytes, budget.capacity_)) {
  std::unique_lock lock(budget_.mutex_);
  const std::uint64_t ticket = budget_.next_ticket_++;
  budget_.changed_.wait(lock, [&] {
    return ticket == budget_.now_serving_ && budget_.held_ + bytes_ <= budget_.capacity_;
  });
  budget_.held_ += bytes_;
  ++budget_.now_serving_;
  budget_.changed_.notify_all();
}

MemoryBudget::Lease::~Lease() {
  const std::scoped_lock lock(budget_.mutex_);
  budget_.held_ -= bytes_;
  budget_.changed_.notify_all();
}

}  // namespace shardline
