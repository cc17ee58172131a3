#include "shardline/audit/leads.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "shardline/base/json/json.h"

namespace shardline::audit {
namespace {

double ToFourPlaces(double score) { return std::round(score * 1e4) / 1e4; }

Json PictureAsJson(const Picture& picture, const dataset::Manifest& manifest) {
  return {{"path", EscapeBytes(picture.name)},
          {"split", dataset::SplitName(picture.split())},
          {"label", LabelsAsJson(picture.labels, manifest)}};
}

}  // namespace

Leads LeadsFromJson(const Json& json) {
  Leads leads{.model = NameFromJson(json.at("model")), .checked_labels = json.at("checked_labels")};
  for (const Json& row : json.at("mislabelled")) {
    leads.mislabelled.push_back({row.at(0), row.at(1), row.at(2)});
  }
  for (const Json& row : json.at("alike_classes")) {
    leads.alike_classes.push_back({{row.at(0), row.at(1)}, row.at(2)});
  }
  for (const Json& row : json.at("outliers")) leads.outliers.push_back({row.at(0), row.at(1)});
  return leads;
}

std::vector<Total> DeepTotals(const Findings& findings) {
  const Leads leads = findings.leads.value_or(Leads());
  Total doubts{"mislabelled", leads.mislabelled.size(), "whose label a model doubts"};
  if (leads.checked_labels < findings.pictures.size()) {
    const std::string among = fmt::format(", of the {} in classes that are large enough to check",
                                          FormatCount(leads.checked_labels));
    doubts.meaning += among;
    doubts.none =
        leads.checked_labels > 0 ? "none" + among : "not checked: no class has ten images";
  }
  return {doubts,
          {"alike-classes", leads.alike_classes.size(), "pairs of classes that seem to be one"},
          {"similar", findings.similar.size(), "pairs that show one picture"},
          {"outliers", leads.outliers.size(), "that resemble no class"}};
}

Json DeepFindingsAsJson(const Findings& findings) {
  const dataset::Manifest& manifest = findings.dataset->manifest;
  const std::vector<Picture>& pictures = findings.pictures;
  const Leads leads = findings.leads.value_or(Leads());
  Json json = {{"model", EscapeBytes(leads.model)}, {"checked_labels", leads.checked_labels}};
  for (const char* key : {"mislabelled", "alike_classes", "similar", "outliers"})
    json[key] = Json::array();
  for (const Suspect& suspect : leads.mislabelled) {
    json["mislabelled"]
        .emplace_back(PictureAsJson(pictures.at(suspect.picture), manifest))
        .update({{"suggested", LabelsAsJson(suspect.suggested, manifest)},
                 {"score", ToFourPlaces(suspect.score)}});
  }
  for (const auto& [ids, confused] : leads.alike_classes) {
    json["alike_classes"].push_back(
        {{"classes", NamesToJson({manifest.classes.at(ids[0]), manifest.classes.at(ids[1])})},
         {"confused", ToFourPlaces(confused)}});
  }
  for (const Similar& pair : findings.similar) {
    const Picture& first = pictures[pair.members[0]];
    const Picture& second = pictures[pair.members[1]];
    json["similar"].push_back({{"paths", NamesToJson({first.name, second.name})},
                               {"splits", Json::array({dataset::SplitName(first.split()),
                                                       dataset::SplitName(second.split())})},
                               {"score", ToFourPlaces(pair.score)},
                               {"leak", pair.leak}});
  }
  for (const Outlier& outlier : leads.outliers) {
    json["outliers"].emplace_back(PictureAsJson(pictures.at(outlier.picture), manifest))["score"] =
        ToFourPlaces(outlier.score);
  }
  return json;
}

std::vector<std::string> DeepExamples(std::string_view key, const Findings& findings,
                                      std::size_t most) {
  std::vector<std::string> lines;
  if (!findings.leads) return lines;
  const dataset::Manifest& manifest = findings.dataset->manifest;
  const auto placed = [&](std::uint32_t i) {
    const Picture& picture = findings.pictures.at(i);
    return fmt::format("{} ({})", picture.name, dataset::SplitName(picture.split()));
  };
  const auto show = [&](std::string_view kind, const auto& all, const auto& words) {
    for (std::size_t i = 0; kind == key && i < std::min(all.size(), most); ++i) {
      lines.push_back(Printable(words(all[i])));
    }
  };
  show("mislabelled", findings.leads->mislabelled, [&](const Suspect& suspect) {
    return fmt::format("{}: {}, not {}?", placed(suspect.picture),
                       LabelsAsText(suspect.suggested, manifest),
                       LabelsAsText(findings.pictures[suspect.picture].labels, manifest));
  });
  show("alike-classes", findings.leads->alike_classes, [&](const AlikeClasses& pair) {
    return fmt::format("{} and {}", manifest.classes[pair.classes[0]],
                       manifest.classes[pair.classes[1]]);
  });
  show("similar", findings.similar, [&](const Similar& pair) {
    return fmt::format("{}, {}", placed(pair.members[0]), placed(pair.members[1]));
  });
  show("outliers", findings.leads->outliers,
       [&](const Outlier& outlier) { return placed(outlier.picture); });
  return lines;
}

Json LabelsAsJson(const std::vector<std::int64_t>& ids, const dataset::Manifest& manifest) {
  Json names = Json::array();
  for (const std::int64_t id : ids) names.push_back(EscapeBytes(manifest.classes.at(id)));
  return manifest.multi_label ? names : names.at(0);
}

std::string LabelsAsText(const std::vector<std::int64_t>& ids, const dataset::Manifest& manifest) {
  std::string text;
  for (const std::int64_t id : ids) text += (text.empty() ? "" : ", ") + manifest.classes.at(id);
  return ids.empty() ? "no class" : text;
}

}  // namespace shardline::audit
