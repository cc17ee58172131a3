#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <filesystem>

#include "shardline/audit/audit.h"
#include "shardline/audit/leads.h"
#include "shardline/audit/report/drop_list.h"
#include "shardline/audit/report/page.h"
#include "shardline/audit/report/report.h"
#include "shardline/job/commands/commands.h"
#include "shardline/job/deep_audit.h"
#include "shardline/job/training/train_job.h"
#include "shardline/pack/planning/plan.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/storage/path.h"

namespace shardline::job {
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

void Overwrite(storage::Storage& storage, const std::string& path, std::string_view content) {
  const auto writer = storage.Create(path);
  writer->Append(content);
  storage.Delete(path);
  writer->Publish();
}

// Returns how many lines are new.
std::size_t WriteExclusions(storage::Storage& storage, const audit::Findings& findings,
                            const std::string& path) {
  const std::string lines = audit::ExclusionLines(findings);
  // What the dataset already lacks cannot be found again, so its list must only grow.
  const std::optional<pack::Plan> plan = pack::ReadSavedPlan(storage, findings.dataset->folder);
  const std::string encoding = plan ? plan->options.source.encoding : "";
  std::string earlier;
  if (plan && plan->options.source.exclude == path)
    earlier = source::ExclusionText(storage, path, encoding);
  Overwrite(
      storage, path,
      source::EncodeExclusions(earlier.ends_with(lines) ? earlier : earlier + lines, encoding));
  return std::ranges::count(lines, '\n');
}

// Empty if none of these kinds was found.
std::string FailureFor(const audit::Findings& findings, const std::vector<std::string>& fail_on) {
  std::vector<std::string> found;
  for (const audit::Total& total : audit::Totals(findings)) {
    if (total.count == 0 || std::ranges::count(fail_on, total.key) == 0) continue;
    found.push_back(fmt::format("{}: {} {}", total.key, FormatCount(total.count), total.meaning));
  }
  return found.empty() ? "" : fmt::format("--fail-on {}", fmt::join(found, "; "));
}

// What is to become of the findings.
struct Reporting {
  std::string html;
  std::string exclusions;
  std::vector<std::string> fail_on;
};

Outcome Report(const Context& context, const audit::Findings& findings, const Reporting& wanted) {
  storage::Storage& storage = context.storage;
  Outcome outcome{context.json ? audit::FindingsAsJson(findings) : Json(),
                  audit::FindingsAsText(findings), FailureFor(findings, wanted.fail_on)};
  if (!wanted.html.empty()) {
    Overwrite(storage, wanted.html, audit::FindingsAsPage(storage, findings));
    outcome.text += fmt::format("Wrote {}\n", Printable(wanted.html));
  }
  if (!wanted.exclusions.empty()) {
    const std::size_t count = WriteExclusions(storage, findings, wanted.exclusions);
    outcome.json["exclusions"] = count;
    outcome.text += fmt::format(
        "Listed {} to drop in {}. {}{}\nPack to a new folder with --exclude that file and --reuse "
        "this dataset.\n",
        Counted(count, "image"), Printable(wanted.exclusions), audit::kDropRule,
        findings.leads ? " Outliers go too, and so do the doubted images in train." : "");
  } else if (wanted.html.empty() && (findings.leads || !findings.duplicates.empty())) {
    outcome.text += "--html FILE shows them, and --write-exclusions FILE lists what to drop.\n";
  }
  return outcome;
}

// A run's dataset shares the run's. Others share a cache, so a repacked one needs none computed.
std::string FeatureStoreFor(storage::Storage& storage, const std::string& dataset) {
  std::string output(storage::FolderOf(dataset));
  if (storage::NameOf(dataset) == "dataset" &&
      storage.Stat(storage::Join(output, "options.json"))) {
    output = storage::Canonical(output);
    if (storage::NameOf(output).starts_with("run-")) output = storage::FolderOf(output);
    return RunFolder{storage::Canonical(output)}.Features();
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
    AddPath("DATASET", job_.dataset, "A packed dataset");
    options().Add("deep", deep_,
                  "Also find wrong labels, edited copies and outliers, with a pretrained model");
    options().Add("html", wanted_.html, TypedPath("FILE"),
                  "Write a report with pictures, to open in a browser");
    options().Add("write_exclusions", wanted_.exclusions, TypedPath("FILE"),
                  "List the images to drop, for pack --exclude");
    options()
        .Add("fail_on", wanted_.fail_on, options::Choice(kinds),
             "Exit with an error if there are findings of these kinds, given with commas")
        .python_type = "str | Sequence[str]";
    AddThreads(threads_);
    options().Heading("With --deep");
    options().Add("features", job_.output, TypedPath("DIR"),
                  "Where features are kept (default: the run's, or else in ~/.cache/shardline)");
    job_.Declare(training_);
    for (const char* key : kModelOptions) options().Borrow(training_.At(key));
  }

  Outcome Run(const Context& context) override {
    if (!deep_) RefuseDeepOptions();
    storage::Storage& storage = context.storage;
    const dataset::Dataset dataset = dataset::Open(storage, job_.dataset);
    wanted_.html = OutputPath(storage, wanted_.html);
    wanted_.exclusions = OutputPath(storage, wanted_.exclusions);
    if (!deep_)
      return Report(context, audit::Audit(storage, dataset, threads_, context.progress), wanted_);

    FillIn(job_.output, FeatureStoreFor(storage, storage::Canonical(job_.dataset)));
    job_.options.head_only = true;
    Json description = DescribeTraining(context, Resolve(storage, job_));
    description["command"] = "audit";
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

  TrainJob job_;
  options::OptionList training_;
  Reporting wanted_;
  bool deep_ = false;
  int threads_ = 0;
};

}  // namespace

Outcome FinishDeepAudit(const Context& context, const dataset::Dataset& dataset,
                        const Json& request, const Json& leads,
                        std::span<const audit::Pair> candidates) {
  const auto path = [&](const char* key) { return UnescapeBytes(request.value(key, "")); };
  const audit::Findings findings =
      audit::AuditDeeply(context.storage, dataset, audit::LeadsFromJson(leads), candidates,
                         request.value("threads", 0), context.progress);
  return Report(
      context, findings,
      {path("html"), path("exclusions"), request.value("fail_on", std::vector<std::string>())});
}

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

}  // namespace shardline::job
