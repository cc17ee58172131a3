#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <filesystem>

#include "shardline/audit/audit.h"
#include "shardline/audit/leads.h"
#include "shardline/audit/report/report.h"
#include "shardline/commands/commands.h"
#include "shardline/commands/datasets/audit_report.h"
#include "shardline/run/plan.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

// Before the pass, which may take an hour.
std::string OutputPath(storage::Storage& storage, const std::string& typed) {
  if (typed.empty()) return "";
  std::string path = storage::Canonical(typed);
  if (storage::Scheme(path).empty() && std::filesystem::is_directory(path)) {
    throw Error(ErrorKind::kUsage, "{} is a folder; name a file", Printable(path));
  }
  storage.Create(path);  // Fails where nothing can be written, and leaves nothing.
  return path;
}

// A run's dataset shares the run's. Others share a cache, so a repacked one needs none computed.
std::string FeatureStoreFor(storage::Storage& storage, const std::string& dataset) {
  const run::Folder around =
      run::FolderAt(storage::Canonical(std::string(storage::FolderOf(dataset))));
  if (around.Path(run::Item::kDataset) == dataset && around.Has(storage, run::Item::kOptions)) {
    return around.Features();
  }
  const std::string usual = storage::Join(Environment("HOME").value_or("."), ".cache");
  return storage::Join(Environment("XDG_CACHE_HOME").value_or(usual), "shardline/features");
}

class AuditCommand final : public Command {
 public:
  AuditCommand() {
    using options::TypedPath;
    std::vector<std::string> kinds;
    for (const audit::Total& total : audit::Totals({.leads = audit::Leads()}))
      kinds.emplace_back(total.key);
    AddPath("DATASET", request_.dataset, "A packed dataset");
    options().Add("deep", deep_,
                  "Also find wrong labels, edited copies and outliers, with a pretrained model");
    options().Add("html", wanted_.html, TypedPath("FILE"),
                  "Write a report with pictures, to open in a browser");
    options().Add("write_exclusions", wanted_.exclusions, TypedPath("FILE"),
                  "Add the images to drop to this list, for pack --exclude");
    const options::ValueType<std::string> kind = {"KINDS", "str | Sequence[str]",
                                                  options::Choice(kinds).parse};
    options().Add(
        "fail_on", wanted_.fail_on, kind,
        fmt::format(
            "Exit with an error if there are findings of these kinds, given with commas: {}",
            fmt::join(kinds, ", ")));
    AddThreads(threads_);
    options().Heading("With --deep");
    options().Add("features", request_.output, TypedPath("DIR"),
                  "Where features are kept (default: the run's, or else in ~/.cache/shardline)");
    request_.Declare(training_);
    for (const char* key : kModelOptions) options().Borrow(training_.At(key));
  }

  Outcome Run(const Context& context) override {
    if (!deep_) RefuseDeepOptions();
    storage::Storage& storage = context.storage;
    const dataset::Dataset dataset = dataset::Open(storage, request_.dataset);
    wanted_.html = OutputPath(storage, wanted_.html);
    wanted_.exclusions = OutputPath(storage, wanted_.exclusions);
    RequireOwnFiles(storage, dataset, wanted_);
    if (!deep_)
      return ReportFindings(context, audit::Audit(storage, dataset, threads_, context.progress),
                            wanted_);

    run::FillIn(request_.output, FeatureStoreFor(storage, storage::Canonical(request_.dataset)));
    request_.options.head_only = true;
    request_.runtime.restart = true;  // A feature cache holds no run to go on with.
    Json description = DescribeRequest(context, "audit", request_);
    description["audit"] = {{"html", EscapeBytes(wanted_.html)},
                            {"exclusions", EscapeBytes(wanted_.exclusions)},
                            {"fail_on", wanted_.fail_on},
                            {"threads", threads_}};
    return HandOver(description);
  }

 private:
  static constexpr std::array kModelOptions = {"model", "weights", "size", "batch_size", "device"};

  void RefuseDeepOptions() {
    for (const audit::Total& total : audit::DeepTotals({})) {
      if (std::ranges::count(wanted_.fail_on, total.key) == 0) continue;
      throw Error(ErrorKind::kUsage, "--fail-on {} needs --deep", total.key);
    }
  }

  run::Request request_;
  options::OptionList training_;
  AuditOutputs wanted_;
  bool deep_ = false;
  int threads_ = 0;
};

}  // namespace

CommandInfo AuditInfo() {
  return {
      .name = "audit",
      .heading = kDatasetCommands,
      .summary = "Find duplicates, leaks between splits, wrong labels and odd images",
      .example =
          "shardline audit dataset/ --html audit.html --write-exclusions drop.txt --fail-on leaks\n"
          "  shardline audit dataset/ --deep --html audit.html",
      .common = {"html", "deep", "write_exclusions"},
      .make = Make<AuditCommand>};
}

}  // namespace shardline::commands
