#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace shardline::loader {

// Reuses buffers of one size: faulting in a batch's fresh pages costs a good part of decoding it.
// Thread-safe, and buffers may outlive the pool.
class BufferPool {
 public:
  explicit BufferPool(std::size_t buffer_bytes);

  // Uninitialised, and aligned so that TensorFlow and JAX can use it without a copy.
  std::shared_ptr<std::uint8_t> Take();

 private:
  struct Spares;

  std::size_t buffer_bytes_;
  std::shared_ptr<Spares> spares_;
};

// Hands one window's memory on to a later one. Left to malloc, it goes back to the system, and
// faulting it in again costs a tenth of the loader's time. Thread-safe; must outlive its blocks.
class BlockPool {
 public:
  // For ReadRequest::memory. Null if no spare block has room.
  std::shared_ptr<std::string> Take(std::size_t bytes);

  // The block becomes a spare when its last owner lets go.
  std::shared_ptr<const std::string> Adopt(std::string block);

 private:
  std::mutex mutex_;
  std::multimap<std::size_t, std::string> spares_;  // By capacity.
};

}  // namespace shardline::loader
