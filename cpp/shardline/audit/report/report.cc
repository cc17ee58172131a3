#include "shardline/audit/report/report.h"

#include <algorithm>

#include "shardline/audit/leads.h"
#include "shardline/base/json/json.h"
#include "shardline/dataset/describe.h"

namespace shardline::audit {
namespace {

constexpr std::size_t kExamplesShown = 3;

std::vector<std::string> NamesOf(const Selection& selection, const Findings& findings) {
  std::vector<std::string> names;
  names.reserve(selection.size());
  for (const std::uint32_t i : selection) names.push_back(findings.pictures[i].name);
  return names;
}

std::vector<std::string> ClassNames(const std::vector<std::size_t>& ids, const Findings& findings) {
  std::vector<std::string> names;
  names.reserve(ids.size());
  for (const std::size_t id : ids) names.push_back(findings.dataset->manifest.classes[id]);
  return names;
}

Json GroupAsJson(const Duplicates& group, const Findings& findings) {
  Json splits = Json::array();
  Json labels = Json::array();
  for (const std::uint32_t i : group.members) {
    splits.push_back(dataset::SplitName(findings.pictures[i].split()));
    labels.push_back(NamesToJson(findings.LabelsOf(findings.pictures[i])));
  }
  return {{"paths", NamesToJson(NamesOf(group.members, findings))},
          {"splits", splits},
          {"labels", labels},
          {"exact", group.exact},
          {"leak", group.leak},
          {"conflict", group.conflict}};
}

std::string GroupAsText(const Duplicates& group, const Findings& findings) {
  std::vector<std::string> members;
  for (const std::uint32_t i : group.members) {
    const Picture& picture = findings.pictures[i];
    members.push_back(fmt::format("{} ({})", picture.name, dataset::SplitName(picture.split())));
  }
  return dataset::ListNames(members, kExamplesShown);
}

// A few lines that show what a total counts.
std::vector<std::string> ExamplesOf(std::string_view key, const Findings& findings) {
  const auto list = [](const std::vector<std::string>& names) {
    return dataset::ListNames(names, kExamplesShown);
  };
  if (key == "blank") return {list(NamesOf(findings.blank, findings))};
  if (key == "tiny") return {list(NamesOf(findings.tiny, findings))};
  if (key == "thin") return {list(NamesOf(findings.thin, findings))};
  if (key == "tiny-classes") return {list(ClassNames(findings.tiny_classes, findings))};
  std::vector<std::string> lines = DeepExamples(key, findings, kExamplesShown);
  if (key == "missing-classes") {
    for (const dataset::Split split : dataset::kSplits) {
      const auto names = ClassNames(findings.missing_classes[split], findings);
      if (!names.empty())
        lines.push_back(fmt::format("{}: {}", dataset::SplitName(split), list(names)));
    }
    return lines;
  }
  for (const Duplicates& group : findings.duplicates) {
    const std::string_view gravest = group.leak       ? "leaks"
                                     : group.conflict ? "conflicts"
                                                      : "duplicates";
    if (gravest == key && lines.size() < kExamplesShown)
      lines.push_back(GroupAsText(group, findings));
  }
  return lines;
}

}  // namespace

std::vector<Total> Totals(const Findings& findings) {
  std::vector<Total> totals = {
      {"leaks", findings.Leaks(), "with copies in several splits"},
      {"conflicts", findings.Conflicts(), "with copies under different labels"},
      {"duplicates", findings.duplicates.size(), "with copies of any kind"},
      {"blank", findings.blank.size(), "of one colour"},
      {"tiny", findings.tiny.size(), fmt::format("with a side under {} pixels", kTinySide)},
      {"thin", findings.thin.size(), fmt::format("{} or more times as long as wide", kThinRatio)},
      {"tiny-classes", findings.tiny_classes.size(),
       fmt::format("with under {} training images", kTinyClass)},
      {"missing-classes", findings.MissingClasses(), "absent from a split"}};
  if (findings.leads) std::ranges::copy(DeepTotals(findings), std::back_inserter(totals));
  return totals;
}

Json FindingsAsJson(const Findings& findings) {
  Json totals = Json::object();
  for (const Total& total : Totals(findings)) totals[std::string(total.key)] = total.count;
  Json groups = Json::array();
  for (const Duplicates& group : findings.duplicates)
    groups.push_back(GroupAsJson(group, findings));
  Json missing = Json::object();
  for (const dataset::Split split : dataset::kSplits) {
    if (findings.missing_classes[split].empty()) continue;
    missing[std::string(dataset::SplitName(split))] =
        NamesToJson(ClassNames(findings.missing_classes[split], findings));
  }
  Json json = {{"dataset", EscapeBytes(findings.dataset->folder)},
               {"records", findings.pictures.size()},
               {"totals", totals},
               {"duplicates", groups},
               {"blank", NamesToJson(NamesOf(findings.blank, findings))},
               {"tiny", NamesToJson(NamesOf(findings.tiny, findings))},
               {"thin", NamesToJson(NamesOf(findings.thin, findings))},
               {"tiny_classes", NamesToJson(ClassNames(findings.tiny_classes, findings))},
               {"missing_classes", missing}};
  if (findings.leads) json.update(DeepFindingsAsJson(findings));
  return json;
}

std::string FindingsAsText(const Findings& findings) {
  std::string text = fmt::format("Audited {} in {}\n", Counted(findings.pictures.size(), "image"),
                                 Printable(findings.dataset->folder));
  for (const Total& total : Totals(findings)) {
    if (total.count == 0) {
      text += fmt::format("  {:<16} {}\n", total.key, total.none);
      continue;
    }
    text += fmt::format("  {:<16} {} {}\n", total.key, FormatCount(total.count), total.meaning);
    for (const std::string& line : ExamplesOf(total.key, findings)) {
      text += fmt::format("  {:<16}   {}\n", "", line);
    }
  }
  return text;
}

}  // namespace shardline::audit
