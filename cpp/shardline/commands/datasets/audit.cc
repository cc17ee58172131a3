#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "shardline/audit/audit.h"
#include "shardline/audit/leads.h"
#include "shardline/audit/report/drop_list.h"
#include "shardline/audit/report/page.h"
#include "shardline/audit/report/report.h"
#include "shardline/commands/commands.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

// The options of the same names. An empty path means no such file.
struct AuditOutputs {
  std::string html;
  std::string exclusions;
  std::vector<std::string> fail_on;
};

// Earlier releases wrote a file there first, and a crash in a bucket may have left only that.
std::string StagedPath(const std::string& path) { return path + ".shardline-new"; }

void ReplaceFile(storage::Storage& storage, const std::string& path, std::string_view content) {
  std::error_code is_new;  // Or in a bucket.
  const std::filesystem::perms mode = std::filesystem::status(path, is_new).permissions();
  storage::ReplaceObject(storage, path, content);
  if (!is_new) std::filesystem::permissions(path, mode, is_new);
  storage.Delete(StagedPath(path));
}

source::Options SourceOptionsOf(storage::Storage& storage, const dataset::Dataset& dataset) {
  const std::optional<pack::Plan> plan = pack::ReadSavedPlan(storage, dataset.folder);
  return plan ? plan->options.source : source::Options();
}

void RequireOurPage(storage::Storage& storage, const std::string& path) {
  constexpr std::uint64_t kStartBytes = 1024;
  const std::optional<storage::ObjectInfo> file = storage.Stat(path);
  if (!file || file->size == 0) return;
  if (audit::StartsPage(storage.Read({.path = path, .length = kStartBytes}).get())) return;
  throw Error(ErrorKind::kData,
              "{} is not an audit's page, so it is left as it is. Give --html another name",
              Printable(path));
}

void RequireExclusionList(storage::Storage& storage, const dataset::Dataset& dataset,
                          const std::string& path) {
  const source::Options options = SourceOptionsOf(storage, dataset);
  if (!storage.Stat(path) || path == options.exclude) return;
  std::string why = "the dataset was packed from it";
  if (std::ranges::count(source::PlacesIn(options), path) == 0) {
    try {
      const std::uint64_t line =
          source::FirstForeignLine(source::ExclusionText(storage, path, options.encoding));
      if (line == 0) return;
      why = fmt::format("line {} is not an image's path", line);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData) throw;
      why = "it cannot be read as text";
    }
  }
  throw Error(ErrorKind::kData,
              "{} is not a list of exclusions: {}. It is left as it is. Give --write-exclusions "
              "another name",
              Printable(path), why);
}

// The list only grows: the user may have added to it, and what a dataset lacks is not found again.
// Returns how many lines the findings call for.
std::size_t WriteExclusions(storage::Storage& storage, const audit::Findings& findings,
                            const std::string& path) {
  const std::string lines = audit::ExclusionLines(findings);
  const std::string encoding = SourceOptionsOf(storage, *findings.dataset).encoding;
  const std::string earlier =
      source::ExclusionText(storage, storage.Stat(path) ? path : StagedPath(path), encoding);
  const std::string text = source::WithAuditLines(earlier, lines);
  if (text != earlier || !storage.Stat(path)) {
    ReplaceFile(storage, path, source::EncodeExclusions(text, encoding));
  }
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

// Throws kData if a file is in the way that is not an audit's page, or not a list of exclusions.
void RequireOwnFiles(storage::Storage& storage, const dataset::Dataset& dataset,
                     const AuditOutputs& wanted) {
  if (!wanted.html.empty() && wanted.html == wanted.exclusions) {
    throw Error(ErrorKind::kUsage, "--html and --write-exclusions need a file each");
  }
  if (!wanted.html.empty()) RequireOurPage(storage, wanted.html);
  if (!wanted.exclusions.empty()) RequireExclusionList(storage, dataset, wanted.exclusions);
}

Outcome ReportFindings(const Context& context, const audit::Findings& findings,
                       const AuditOutputs& wanted) {
  storage::Storage& storage = context.storage;
  RequireOwnFiles(storage, *findings.dataset, wanted);  // The audit may have taken an hour.
  Outcome outcome{context.json ? audit::FindingsAsJson(findings) : Json(),
                  audit::FindingsAsText(findings), FailureFor(findings, wanted.fail_on)};
  if (!wanted.html.empty()) {
    ReplaceFile(storage, wanted.html, audit::FindingsAsPage(storage, findings));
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
    options().Borrow(options::ListOf(request_),
                     {"model", "weights", "size", "batch_size", "device"});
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
  void RefuseDeepOptions() {
    for (const audit::Total& total : audit::DeepTotals({})) {
      if (std::ranges::count(wanted_.fail_on, total.key) == 0) continue;
      throw Error(ErrorKind::kUsage, "--fail-on {} needs --deep", total.key);
    }
  }

  run::Request request_;
  AuditOutputs wanted_;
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
  return ReportFindings(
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

}  // namespace shardline::commands
