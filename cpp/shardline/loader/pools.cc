#include "shardline/loader/pools.h"

#include <array>
#include <atomic>
#include <new>
#include <utility>

namespace shardline::loader {
namespace {

constexpr std::align_val_t kBufferAlignment{64};

void FreeBuffer(std::uint8_t* buffer) { ::operator delete(buffer, kBufferAlignment); }

}  // namespace

// No mutex: a batch may be released in a forked child, where one could be locked for ever.
struct BufferPool::Spares {
  // As many as tf.data may hand back at once.
  std::array<std::atomic<std::uint8_t*>, 6> slots = {};

  ~Spares() {
    for (const auto& slot : slots) FreeBuffer(slot);
  }

  std::uint8_t* Take() {
    for (auto& slot : slots) {
      if (std::uint8_t* buffer = slot.exchange(nullptr)) return buffer;
    }
    return nullptr;
  }

  bool Keep(std::uint8_t* buffer) {
    for (auto& slot : slots) {
      std::uint8_t* empty = nullptr;
      if (slot.compare_exchange_strong(empty, buffer)) return true;
    }
    return false;
  }
};

BufferPool::BufferPool(std::size_t buffer_bytes)
    : buffer_bytes_(buffer_bytes), spares_(std::make_shared<Spares>()) {}

std::shared_ptr<std::uint8_t> BufferPool::Take() {
  std::uint8_t* buffer = spares_->Take();
  if (buffer == nullptr) {
    buffer = static_cast<std::uint8_t*>(::operator new(buffer_bytes_, kBufferAlignment));
  }
  return {buffer, [pool = std::weak_ptr(spares_)](std::uint8_t* done) {
            const std::shared_ptr<Spares> spares = pool.lock();
            if (!spares || !spares->Keep(done)) FreeBuffer(done);
          }};
}

std::shared_ptr<std::string> BlockPool::Take(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (spares_.empty()) return nullptr;
  const auto fit = spares_.lower_bound(bytes);
  // Every read uses up a spare, so that they cannot pile up, nor huge ones serve small reads.
  const bool fits = fit != spares_.end() && fit->first / 2 <= bytes;
  auto spare = spares_.extract(fit != spares_.end() ? fit : spares_.begin());
  return fits ? std::make_shared<std::string>(std::move(spare.mapped())) : nullptr;
}

std::shared_ptr<const std::string> BlockPool::Adopt(std::string block) {
  return {new std::string(std::move(block)), [this](std::string* done) {
            const std::unique_ptr<std::string> owner(done);
            const std::size_t capacity = done->capacity();
            const std::scoped_lock lock(mutex_);
            spares_.emplace(capacity, std::move(*done));
          }};
}

}  // namespace shardline::loader
