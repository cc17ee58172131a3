#pragma once

#include <atomic>
#include <memory>

#include "bindings/bindings.h"
#include "shardline/base/console_progress.h"
#include "shardline/base/error.h"

namespace shardline::bindings {

class CancellableProgress final : public Progress {
 public:
  explicit CancellableProgress(bool shown)
      : inner_(shown ? std::make_unique<ConsoleProgress>() : std::make_unique<Progress>()) {}

  void Cancel() { cancelled_ = true; }

  void Begin(std::string_view stage, std::uint64_t total) override { inner_->Begin(stage, total); }
  void BeginBytes(std::string_view stage, std::uint64_t total) override {
    inner_->BeginBytes(stage, total);
  }
  void Skip(std::uint64_t count) override { inner_->Skip(count); }
  void Note(std::string_view message) override { inner_->Note(message); }
  void Advance(std::uint64_t count) override {
    if (cancelled_) throw Error(ErrorKind::kCancelled, "the command was interrupted");
    Heartbeat();
    inner_->Advance(count);
  }

 private:
  std::unique_ptr<Progress> inner_;
  std::atomic<bool> cancelled_ = false;
};

// Calls `work(storage, progress)` without the GIL. Ctrl-C stops both.
template <typename Work>
auto WithProgress(const storage::OpenOptions& options, bool is_shown, Work work) {
  CancellableProgress progress(is_shown);
  StoppableStorage storage(options);
  return Interruptibly([&] { return work(*storage, progress); },
                       [&] {
                         progress.Cancel();
                         storage.Stop();
                       });
}

}  // namespace shardline::bindings
