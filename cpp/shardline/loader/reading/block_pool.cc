#include "shardline/loader/reading/block_pool.h"

#include <utility>

namespace shardline::loader {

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
