#pragma once

// Conversions between Python and the engine, a topic a file. Paths and names cross as bytes, and
// options and reports as JSON text.
//
// Release the GIL only through this file. nanobind's guards abort the process when a daemon thread
// comes back to an interpreter that has ended.

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "shardline/base/console_progress.h"
#include "shardline/base/error.h"
#include "shardline/storage/open.h"

namespace shardline::bindings {

namespace nb = nanobind;

inline std::string_view View(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes Bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

// Stops once the interpreter has ended. Give it to every storage: failing is how a daemon thread's
// work ends before the process destroys the libraries under it.
std::stop_token ExitToken();

// While one exists, exit waits a few seconds for it.
class EngineCall {
 public:
  EngineCall();
  ~EngineCall();
  EngineCall(const EngineCall&) = delete;
  EngineCall& operator=(const EngineCall&) = delete;
};

// If the interpreter has ended meanwhile, the destructor sleeps until the process does.
class GilRelease {
 public:
  GilRelease();
  ~GilRelease();
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

 private:
  PyThreadState* thread_;
};

// Calls `work`, which must not touch Python, without the GIL.
template <typename Work>
auto WithoutGil(Work work) {
  const GilRelease release;
  const EngineCall call;
  return work();
}

// Calls `wait` without the GIL until it returns true. Python's signal handlers run in between,
// so this throws on Ctrl-C. `meanwhile` runs after each call, with the GIL.
void WaitInterruptibly(const std::function<bool(std::chrono::milliseconds)>& wait,
                       const std::function<void()>& meanwhile);

// Calls `work` on a thread of its own. On Ctrl-C it calls `cancel`, waits for the work, and throws.
template <typename Work>
auto Interruptibly(
    Work work, const std::function<void()>& cancel,
    const std::function<void()>& meanwhile = [] {}) {
  auto result = std::async(std::launch::async, [&] {
    const EngineCall call;
    return work();
  });
  try {
    WaitInterruptibly(
        [&](auto patience) { return result.wait_for(patience) == std::future_status::ready; },
        meanwhile);
  } catch (const nb::python_error&) {
    WithoutGil([&] {
      cancel();
      result.wait();
    });
    throw;
  }
  return result.get();
}

// A storage that stops at exit, or sooner if asked.
class StoppableStorage {
 public:
  explicit StoppableStorage(storage::OpenOptions options = {});

  storage::Storage& operator*() const { return *storage_; }
  void Stop() { stop_.request_stop(); }

 private:
  std::stop_source stop_;
  std::unique_ptr<storage::Storage> storage_;
  const std::stop_callback<std::function<void()>> at_exit_{ExitToken(), [this] { Stop(); }};
};

// Calls `work(storage)` without the GIL. Ctrl-C stops the storage.
template <typename Work>
auto WithStorage(const storage::OpenOptions& options, const Work& work) {
  StoppableStorage storage(options);
  return Interruptibly([&] { return work(*storage); }, [&] { storage.Stop(); });
}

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

// For reading a dataset that is open already, and whose storage is therefore known to exist.
storage::OpenOptions ReadingOptions(double outage_seconds);

void BindConsole(nb::module_& module);
void BindStorage(nb::module_& module);
void BindDataset(nb::module_& module);
void BindLoader(nb::module_& module);
void BindCommands(nb::module_& module);
void BindTrainedOn(nb::module_& module);
void BindPredict(nb::module_& module);
void BindSteps(nb::module_& module);

}  // namespace shardline::bindings
