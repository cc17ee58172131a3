#pragma once

#include <cstdint>
#include <string_view>

namespace shardline {

// Hears how a long job is going. Called from any thread; the default does nothing.
class Progress {
 public:
  virtual ~Progress() = default;

  // A stage begins, such as "Packing". `total` is 0 when it is not known.
  virtual void Begin(std::string_view /*stage*/, std::uint64_t /*total*/) {}

  // The same for a stage whose items are bytes.
  virtual void BeginBytes(std::string_view stage, std::uint64_t total) { Begin(stage, total); }

  // `count` more items are done. Throwing from here stops the job.
  virtual void Advance(std::uint64_t /*count*/) {}

  // `count` items were done by an earlier run, and say nothing about our speed.
  virtual void Skip(std::uint64_t /*count*/) {}

  // Something the user should read.
  virtual void Note(std::string_view /*message*/) {}
};

}  // namespace shardline
