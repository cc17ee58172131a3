#include "shardline/pack/pack.h"

#include <nanobind/stl/string.h>

#include <atomic>
#include <future>
#include <memory>

#include "bindings/bindings.h"
#include "shardline/base/console_progress.h"
#include "shardline/base/json.h"
#include "shardline/storage/open.h"

namespace shardline::bindings {
namespace {

class CancellableProgress final : public Progress {
 public:
  explicit CancellableProgress(bool shown)
      : inner_(shown ? std::make_unique<ConsoleProgress>() : std::make_unique<Progress>()) {}

  void Cancel() { cancelled_ = true; }

  void Begin(std::string_view stage, std::uint64_t total) override { inner_->Begin(stage, total); }
  void Skip(std::uint64_t count) override { inner_->Skip(count); }
  void Note(std::string_view message) override { inner_->Note(message); }
  void Advance(std::uint64_t count) override {
    if (cancelled_) throw Error(ErrorKind::kCancelled, "packing was interrupted");
    inner_->Advance(count);
  }

 private:
  std::unique_ptr<Progress> inner_;
  std::atomic<bool> cancelled_ = false;
};

std::string PackFromPython(const std::string& options_json, bool show_progress) {
  const pack::Options options = pack::OptionsFromJson(ParseJson(options_json, "the options"));
  CancellableProgress progress(show_progress);
  auto report = std::async(std::launch::async,
                           [&] { return pack::Pack(*storage::Open(), options, progress); });
  try {
    WaitInterruptibly(
        [&](auto patience) { return report.wait_for(patience) == std::future_status::ready; });
  } catch (const nb::python_error&) {
    progress.Cancel();
    WithoutGil([&] { report.wait(); });
    throw;
  }
  return CompactJson(pack::ReportAsJson(report.get()));
}

}  // namespace

void BindPack(nb::module_& module) { module.def("pack", PackFromPython); }

}  // namespace shardline::bindings
