#include <fmt/format.h>
#include <algorithm>
#include <filesystem>

#include "shardline/audit/audit.h"
#include "shardline/audit/drop_list.h"
#include "shardline/audit/page.h"
#include "shardline/audit/report.h"
#include "shardline/job/commands/commands.h"
#include "shardline/pack/plan.h"
#include "shardline/source/exclusions.h"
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

class AuditCommand final : public Command {
 public:
  AuditCommand() {
    using options::TypedPath;
    std::vector<std::string> kinds;
    for (const audit::Total& total : audit::Totals({})) kinds.emplace_back(total.key);
    AddPath("DATASET", dataset_, "A packed dataset");
    options().Add("html", html_, TypedPath("FILE"), "Write a page with pictures");
    options().Add("write_exclusions", exclusions_, TypedPath("FILE"),
                  "List the copies to drop, for pack --exclude");
    options()
        .Add("fail_on", fail_on_, options::Choice(kinds),
             "Fail if there are any; join several with commas")
        .python_type = "str | Sequence[str]";
    AddThreads(threads_);
  }

  Outcome Run(const Context& context) override {
    storage::Storage& storage = context.storage;
    const dataset::Dataset dataset = dataset::Open(storage, dataset_);
    const std::string html = OutputPath(storage, html_);
    const std::string exclusions = OutputPath(storage, exclusions_);
    const audit::Findings findings = audit::Audit(storage, dataset, threads_, context.progress);

    Outcome outcome{context.json ? audit::FindingsAsJson(findings) : Json(),
                    audit::FindingsAsText(findings), FailureFor(findings, fail_on_)};
    if (!html.empty()) {
      Overwrite(storage, html, audit::FindingsAsPage(storage, findings));
      outcome.text += fmt::format("Wrote {}\n", Printable(html));
    }
    if (!exclusions.empty()) {
      const std::size_t count = WriteExclusions(storage, findings, exclusions);
      outcome.json["exclusions"] = count;
      outcome.text += fmt::format(
          "Listed {} to drop in {}. {}\nPack to a new folder with --exclude that file and --reuse "
          "this dataset.\n",
          Counted(count, "image"), Printable(exclusions), audit::kDropRule);
    } else if (!findings.duplicates.empty() && html.empty()) {
      outcome.text += "--html FILE shows them, and --write-exclusions FILE lists what to drop.\n";
    }
    return outcome;
  }

 private:
  std::string dataset_;
  std::string html_;
  std::string exclusions_;
  std::vector<std::string> fail_on_;
  int threads_ = 0;
};

}  // namespace

CommandInfo AuditInfo() {
  return {"audit", "Find duplicates, leaks between splits, label conflicts and odd images",
          "shardline audit dataset/ --html audit.html --write-exclusions drop.txt --fail-on leaks",
          Make<AuditCommand>};
}

}  // namespace shardline::job
