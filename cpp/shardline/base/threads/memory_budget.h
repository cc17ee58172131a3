#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace shardline {

// Bounds the bytes that concurrent work holds. Thread-safe.
class MemoryBudget {
 public:
  // Waits until `bytes` fit, first come first served, and holds them for its lifetime. A request
  // larger than the whole budget runs alone. A thread that waits must not be one that would
  // end another lease.
  class Lease {
   public:
    Lease(MemoryBudget& budget, std::uint64_t bytes);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

   private:
    MemoryBudget& budget_;
    const std::uint64_t bytes_;
  };

  explicit MemoryBudget(std::uint64_t capacity) : capacity_(capacity) {}

 private:
  const std::uint64_t capacity_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t held_ = 0;
  std::uint64_t next_ticket_ = 0;
  std::uint64_t now_serving_ = 0;
};

}  // namespace shardline
