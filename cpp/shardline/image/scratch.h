#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace shardline::image {

// Borrows a thread's reusable buffer, so that a stream of images costs no allocation or page
// faults. A buffer that one huge image has swollen is given back to the system afterwards.
class Scratch {
 public:
  Scratch(std::vector<std::uint8_t>& buffer, std::size_t bytes) : buffer_(buffer) {
    if (buffer_.size() < bytes + kAlignment) buffer_.assign(bytes + kAlignment, 0);
  }
  ~Scratch() {
    if (buffer_.size() > kKeptBytes) buffer_ = std::vector<std::uint8_t>();
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  // Starts on a cache line.
  std::uint8_t* data() const {
    return buffer_.data() + -reinterpret_cast<std::uintptr_t>(buffer_.data()) % kAlignment;
  }

  // The least stride that keeps every row on a cache line.
  static std::size_t Stride(std::size_t bytes) {
    return (bytes + kAlignment - 1) / kAlignment * kAlignment;
  }

 private:
  static constexpr std::size_t kAlignment = 64;
  static constexpr std::size_t kKeptBytes = 8 << 20;

  std::vector<std::uint8_t>& buffer_;
};

}  // namespace shardline::image
