#include "shardline/audit/audit.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "cli/command.h"
#include "shardline/audit/page.h"
#include "shardline/audit/report.h"
#include "shardline/audit/surplus.h"
#include "shardline/base/console_progress.h"
#include "shardline/pack/plan.h"
#include "shardline/source/exclusions.h"
#include "shardline/storage/open.h"
#include "shardline/storage/path.h"

namespace shardline::cli {
namespace {

struct AuditFlags {
  std::string dataset;
  std::string html;
  std::string exclusions;
  std::vector<std::string> fail_on;
  int threads = 0;
};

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
  std::string earlier;
  if (plan && plan->options.source.exclude == path) earlier = source::ExclusionText(storage, path);
  Overwrite(storage, path, earlier.ends_with(lines) ? earlier : earlier + lines);
  return std::ranges::count(lines, '\n');
}

void FailIfAsked(const audit::Findings& findings, const std::vector<std::string>& fail_on) {
  std::vector<std::string> found;
  for (const audit::Total& total : audit::Totals(findings)) {
    if (total.count == 0 || std::ranges::count(fail_on, total.key) == 0) continue;
    found.push_back(fmt::format("{}: {} {}", total.key, FormatCount(total.count), total.meaning));
  }
  if (!found.empty()) throw Error(ErrorKind::kData, "--fail-on {}", fmt::join(found, "; "));
}

void RunAudit(const AuditFlags& flags) {
  const auto storage = storage::Open();
  const dataset::Dataset dataset = dataset::Open(*storage, flags.dataset);
  const std::string html = OutputPath(*storage, flags.html);
  const std::string exclusions = OutputPath(*storage, flags.exclusions);
  const audit::Findings findings = [&] {
    ConsoleProgress progress;
    return audit::Audit(*storage, dataset, flags.threads, progress);
  }();

  Json json = WantsJson() ? audit::FindingsAsJson(findings) : Json();
  std::string text = audit::FindingsAsText(findings);
  if (!html.empty()) {
    Overwrite(*storage, html, audit::FindingsAsPage(*storage, findings));
    text += fmt::format("Wrote {}\n", Printable(html));
  }
  if (!exclusions.empty()) {
    const std::size_t count = WriteExclusions(*storage, findings, exclusions);
    json["exclusions"] = count;
    text += fmt::format(
        "Listed {} to drop in {}. {}\nPack to a new folder with --exclude that file and --reuse "
        "this dataset.\n",
        Counted(count, "image"), Printable(exclusions), audit::kDropRule);
  } else if (!findings.duplicates.empty() && html.empty()) {
    text += "--html FILE shows them, and --write-exclusions FILE lists what to drop.\n";
  }
  PrintResult(json, text);
  FailIfAsked(findings, flags.fail_on);
}

}  // namespace

void AddAudit(CLI::App& program) {
  const auto flags = std::make_shared<AuditFlags>();
  CLI::App& command = AddCommand(
      program, "audit", "Find duplicates, leaks between splits, label conflicts and odd images",
      "shardline audit dataset/ --html audit.html --write-exclusions drop.txt --fail-on leaks",
      [flags] { RunAudit(*flags); });
  command.add_option("DATASET", flags->dataset, "A packed dataset")->required();
  command.add_option("--html", flags->html, "Write a page with pictures")->type_name("FILE");
  command
      .add_option("--write-exclusions", flags->exclusions,
                  "List the copies to drop, for pack --exclude")
      ->type_name("FILE");
  std::vector<std::string> kinds;
  for (const audit::Total& total : audit::Totals({})) kinds.emplace_back(total.key);
  command
      .add_option("--fail-on", flags->fail_on,
                  "Exit with status 1 if there are any; join several with commas")
      ->check(CLI::IsMember(kinds))
      ->delimiter(',')
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  command.add_option("--threads", flags->threads, "Default: every core this process may use")
      ->check(CLI::NonNegativeNumber);
}

}  // namespace shardline::cli
