#pragma once

#include <cstdint>
#include <memory>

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

}  // namespace shardline::loader
