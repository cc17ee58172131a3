#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace shardline::loader {

// Hands one window's memory on to a later one. Left to malloc, it goes back to the system, and
// faulting it in again costs a tenth of the loader's time. Thread-safe; must outlive its blocks.
class BlockPool {
 public:
  // For ReadRequest::memory. Null if no spare block has room.
  std::shared_ptr<std::string> Take(std::size_t bytes);

  // The block becomes a spare when its last owner lets go.
  std::shared_ptr<const std::string> Adopt(std::string block);
  // Its name in release 0.1.0.
  auto Share(std::string block) { return Adopt(std::move(block)); }

 private:
  std::mutex mutex_;
  std::multimap<std::size_t, std::string> spares_;  // By capacity.
};

}  // namespace shardline::loader
