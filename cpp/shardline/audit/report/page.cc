#include "shardline/audit/report/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <map>

#include "shardline/audit/leads.h"
#include "shardline/audit/report/drop_list.h"
#include "shardline/audit/report/report.h"
#include "shardline/base/json/json.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/format/image_record.h"
#include "shardline/pack/plan.h"
#include "shardline/source/selection/relabelling.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::audit {
namespace {

constexpr std::string_view kPageFrame =
#include "page.inc"
    ;

// These sections' shares of 10 MB. Each may go over by one item.
constexpr std::size_t kDuplicateBytes = 2'000'000;
constexpr std::size_t kOddBytes = 150'000;
constexpr std::size_t kSampleBytes = 3'300'000;
constexpr std::size_t kClassRowBytes = 3'600'000;
// --deep adds these.
constexpr std::size_t kSuspectBytes = 5'000'000;
constexpr std::size_t kSimilarBytes = 2'000'000;
constexpr std::size_t kOutlierBytes = 1'000'000;

constexpr int kFigureSide = 112;
constexpr std::size_t kMostMembers = 6;
constexpr std::size_t kFirstClassRows = 200;

std::string Shortened(std::string text) {
  constexpr std::size_t kKeptAtEachEnd = 120;
  if (text.size() <= 2 * kKeptAtEachEnd + 15) return text;
  const auto character_at = [&](std::size_t at) {
    while ((text[at] & 0xc0) == 0x80) --at;
    return at;
  };
  const std::size_t from = character_at(kKeptAtEachEnd);
  return text.replace(from, character_at(text.size() - kKeptAtEachEnd) - from, "…");
}

std::string HtmlEscaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      html += c;
    } else {
      html += fmt::format("&#{};", int{c});
    }
  }
  return html;
}

// Any bytes as HTML text, fit for an attribute too. A very long name loses its middle.
std::string HtmlText(std::string_view bytes) { return HtmlEscaped(Shortened(Printable(bytes))); }

std::string HtmlImage(std::string_view jpeg, std::string_view title) {
  return fmt::format(R"(<img alt="" title="{}" src="data:image/jpeg;base64,{}">)", HtmlText(title),
                     EncodeBase64(jpeg));
}

// As many of `count` items as fit in `bytes`. They are made side by side, as each waits on reads.
std::vector<std::string> AsManyAsFit(std::size_t count, std::size_t bytes,
                                     const std::function<std::string(std::size_t)>& make) {
  constexpr int kAtOnce = 16;
  std::vector<std::string> items;
  std::size_t used = 0;
  while (items.size() < count) {
    std::vector<std::string> batch(std::min<std::size_t>(4 * kAtOnce, count - items.size()));
    ParallelFor(batch.size(), kAtOnce, [&](std::size_t i) { batch[i] = make(items.size() + i); });
    for (std::string& item : batch) {
      if (used > bytes) return items;
      used += item.size();
      items.push_back(std::move(item));
    }
  }
  return items;
}

// The more classes there are, the fewer and smaller are the samples of each.
std::vector<std::string> Samples(storage::Storage& storage, const Findings& findings) {
  const std::size_t classes = findings.dataset->manifest.classes.size();
  const std::size_t each = std::clamp<std::size_t>(900 / classes, 1, 8);
  const int side = classes <= 900 ? 64 : 40;
  std::vector<Selection> chosen(classes);
  for (std::uint32_t i = 0; i < findings.pictures.size(); ++i) {
    for (const std::int64_t id : findings.pictures[i].labels) {
      if (chosen[id].size() < each) chosen[id].push_back(i);
    }
  }
  return AsManyAsFit(classes, kSampleBytes, [&](std::size_t id) {
    std::string html;
    for (const std::uint32_t i : chosen[id]) {
      const Picture& picture = findings.pictures[i];
      html += HtmlImage(Thumbnail(storage, *findings.dataset, picture, side), picture.name);
    }
    return html;
  });
}

std::string ClassRow(const dataset::Manifest& manifest, std::size_t id) {
  std::string html =
      fmt::format("<tr{}><td>{}<td><bdi>{}</bdi>", id < kFirstClassRows ? "" : " hidden", id,
                  HtmlText(manifest.classes[id]));
  for (const dataset::Split split : manifest.Splits()) {
    const std::uint64_t count = manifest.splits[split].class_counts[id];
    const bool is_short = count < (split == dataset::Split::kTrain ? kTinyClass : 1);
    html += fmt::format("<td{}>{}", is_short ? " class=gap" : "", FormatCount(count));
  }
  return html + "<td>";
}

std::string ClassTable(storage::Storage& storage, const Findings& findings) {
  const dataset::Manifest& manifest = findings.dataset->manifest;
  std::string html =
      R"(<h2>Classes</h2><input id="search" type="search" placeholder="Find a class" aria-label="Find a class">)"
      R"(<small id="shown"></small><table id="classes"><thead><tr><th>id<th>class)";
  for (const dataset::Split split : manifest.Splits())
    html += fmt::format("<th>{}", dataset::SplitName(split));
  html += "<th>samples<tbody>";
  const std::vector<std::string> samples = Samples(storage, findings);
  const std::size_t classes = manifest.classes.size();
  std::size_t rows = 0;
  for (std::size_t used = 0; rows < classes && used < kClassRowBytes; ++rows) {
    const std::string row = ClassRow(manifest, rows);
    used += row.size();
    html += rows < samples.size() ? row + samples[rows] : row;
  }
  html += R"(</table><p><button id="more" hidden>Show more</button></p>)";
  for (const auto& [what, count] : {std::pair("samples", samples.size()), {"counts", rows}}) {
    if (count == classes) continue;
    html += fmt::format("<p>The page has room for the {} of the first {}.</p>", what,
                        Counted(count, "class", "classes"));
  }
  return html;
}

std::string Cards(const std::vector<std::string>& cards, std::size_t total) {
  std::string html = fmt::format(R"(<div class="cards">{}</div>)", fmt::join(cards, ""));
  if (cards.size() == total) return html;
  return html +
         fmt::format("<p>And {} more, which --json lists.</p>", FormatCount(total - cards.size()));
}

std::string BarTable(std::string_view title,
                     const std::vector<std::pair<std::string, std::uint64_t>>& rows) {
  if (rows.empty()) return "";
  std::uint64_t most = 1;
  for (const auto& [name, count] : rows) most = std::max(most, count);
  std::string html = fmt::format("<div><h3>{}</h3><table>", title);
  for (const auto& [name, count] : rows) {
    html += fmt::format(R"(<tr><td>{}<td>{}<td><span class="bar" style="width:{}px"></span>)",
                        HtmlText(name), FormatCount(count), 1 + 100 * count / most);
  }
  return html + "</table></div>";
}

class PageWriter {
 public:
  PageWriter(storage::Storage& storage, const Findings& findings)
      : storage_(storage),
        findings_(findings),
        dataset_(*findings.dataset),
        manifest_(dataset_.manifest),
        dropped_(PicturesToDrop(findings)) {}

  std::string Sections() const {
    return Heading() + (findings_.leads ? SuspectSection(*findings_.leads) : "") +
           DuplicateSection() + SimilarSection() + OddSection() + ClassTable(storage_, findings_) +
           SizeSection() + RejectionSection();
  }

 private:
  std::string Heading() const {
    std::string html = fmt::format("<h1>Audit of <bdi>{}</bdi></h1><p>{} in {}",
                                   HtmlText(storage::NameOf(dataset_.folder)),
                                   Counted(manifest_.Packed(), "image"),
                                   Counted(manifest_.classes.size(), "class", "classes"));
    for (const dataset::Split split : manifest_.Splits()) {
      html += fmt::format(" · {} {}", dataset::SplitName(split),
                          FormatCount(manifest_.splits[split].Records()));
    }
    html += R"(</p><div class="totals">)";
    for (const Total& total : Totals(findings_)) {
      html += fmt::format(R"(<div class="{}"><b>{}</b>{}<small>{}</small></div>)",
                          total.count > 0 ? "found" : "none", FormatCount(total.count), total.key,
                          total.meaning);
    }
    return html + "</div>";
  }

  std::string Figure(std::uint32_t number, bool is_dropped = false) const {
    const Picture& picture = findings_.pictures[number];
    return fmt::format(
        R"(<figure class="{}">{}<figcaption><b>{}{}</b> · <bdi>{}</bdi> · {}×{}<br><bdi>{}</bdi>)"
        "</figcaption></figure>",
        is_dropped ? "surplus" : "kept",
        HtmlImage(Thumbnail(storage_, dataset_, picture, kFigureSide), ""), is_dropped ? "✕ " : "",
        dataset::SplitName(picture.split()),
        HtmlText(fmt::format("{}", fmt::join(findings_.LabelsOf(picture), ", "))),
        picture.size.width, picture.size.height, HtmlText(picture.name));
  }

  std::string Group(const Duplicates& group) const {
    std::string html = fmt::format(
        R"(<div class="group"><b class="grave">{}{}</b>{}<div class="cards">)",
        group.leak ? "Leak · " : "", group.conflict ? "Conflict · " : "",
        Counted(group.members.size(), "", group.exact ? "exact copies" : "near copies"));
    for (std::size_t i = 0; i < std::min(group.members.size(), kMostMembers); ++i) {
      html += Figure(group.members[i], dropped_.contains(group.members[i]));
    }
    return html + "</div></div>";
  }

  std::string DuplicateSection() const {
    const std::vector<Duplicates>& groups = findings_.duplicates;
    if (groups.empty()) return "";
    const auto cards = AsManyAsFit(groups.size(), kDuplicateBytes,
                                   [&](std::size_t i) { return Group(groups[i]); });
    return fmt::format("<h2>Duplicates</h2><p>✕ marks what --write-exclusions drops. {}</p>{}",
                       kDropRule, Cards(cards, groups.size()));
  }

  std::string SimilarSection() const {
    std::vector<Similar> pairs = findings_.similar;
    std::erase_if(pairs, [](const Similar& pair) { return pair.is_duplicate; });
    if (pairs.empty()) return "";
    std::ranges::stable_partition(pairs, &Similar::leak);
    const auto cards = AsManyAsFit(pairs.size(), kSimilarBytes, [&](std::size_t i) {
      const auto [first, second] = pairs[i].members;
      return fmt::format(
          R"(<div class="group"><b class="grave">{}</b>agreement {:.2f}<div class="cards">{}{}</div></div>)",
          pairs[i].leak ? "Leak · " : "", pairs[i].score, Figure(first, dropped_.contains(first)),
          Figure(second, dropped_.contains(second)));
    });
    return "<h2>Edited copies</h2><p>✕ marks what --write-exclusions drops.</p>" +
           Cards(cards, pairs.size());
  }

  std::string SuspectCard(const Suspect& suspect) const {
    const Picture& picture = findings_.pictures[suspect.picture];
    const Json row = {{"path", EscapeBytes(picture.name)},
                      {"split", dataset::SplitName(picture.split())},
                      {"label", LabelsAsJson(suspect.suggested, manifest_)}};
    return fmt::format(
        R"(<div class="group suspect" data-row="{}">{}<p>Suggested: <b><bdi>{}</bdi></b> · {:.2f}</p>)"
        R"(<button value="accepted">Accept</button> <button value="dismissed">Dismiss</button></div>)",
        HtmlEscaped(CompactJson(row)), Figure(suspect.picture),
        HtmlText(LabelsAsText(suspect.suggested, manifest_)), suspect.score);
  }

  // The source still has the old labels, so a new file must hold the changes made so far.
  std::string EarlierRelabelling() const {
    const std::optional<pack::Plan> plan = pack::ReadSavedPlan(storage_, dataset_.folder);
    if (!plan || plan->options.source.relabel.empty() ||
        !storage_.Stat(plan->options.source.relabel))
      return "";
    std::string lines;
    for (const source::Row& row : source::ReadNewLabels(storage_, plan->options.source)) {
      const Json labels = NamesToJson(row.labels);
      Json line = {{"path", EscapeBytes(row.path)},
                   {"label", manifest_.multi_label ? labels : labels.at(0)}};
      if (row.split) line["split"] = dataset::SplitName(*row.split);
      lines += CompactJson(line) + '\n';
    }
    return lines;
  }

  std::string SuspectSection(const Leads& leads) const {
    std::string html = fmt::format(
        "<h2>Doubtful labels</h2><p>These suggestions come from a model, <bdi>{}</bdi>, and some "
        "are wrong. No label changes until you save those that you accept, and pack with --relabel "
        "that file.</p>",
        HtmlText(leads.model));
    for (const std::string& pair : DeepExamples("alike-classes", findings_, 100)) {
      html += fmt::format(R"(<p class="grave"><bdi>{}</bdi> seem to be one class.</p>)",
                          HtmlText(pair));
    }
    const std::vector<Suspect>& suspects = leads.mislabelled;
    if (suspects.empty()) return html + "<p>It doubts none.</p>";
    const auto cards = AsManyAsFit(suspects.size(), kSuspectBytes,
                                   [&](std::size_t i) { return SuspectCard(suspects[i]); });
    return html +
           fmt::format(
               R"(<p id="saving"><button id="save" data-earlier="{}">Save relabel.jsonl</button> <span id="chosen"></span></p>{})",
               HtmlEscaped(EarlierRelabelling()), Cards(cards, suspects.size()));
  }

  std::string OddSection() const {
    std::string html;
    if (findings_.leads && !findings_.leads->outliers.empty()) {
      const std::vector<Outlier>& outliers = findings_.leads->outliers;
      const auto cards = AsManyAsFit(outliers.size(), kOutlierBytes, [&](std::size_t i) {
        return Figure(outliers[i].picture, true);
      });
      html = fmt::format("<div><h3>Like no class</h3>{}</div>", Cards(cards, outliers.size()));
    }
    for (const auto& kind : {std::pair("Blank", &findings_.blank),
                             {"Tiny", &findings_.tiny},
                             {"Thin", &findings_.thin}}) {
      const Selection& odd = *kind.second;
      if (odd.empty()) continue;
      const auto cards =
          AsManyAsFit(odd.size(), kOddBytes, [&](std::size_t i) { return Figure(odd[i]); });
      html += fmt::format("<div><h3>{}</h3>{}</div>", kind.first, Cards(cards, odd.size()));
    }
    return html.empty() ? ""
                        : fmt::format(R"(<h2>Odd images</h2><div class="columns">{}</div>)", html);
  }

  std::string SizeSection() const {
    std::map<unsigned, std::uint64_t> octaves;
    dataset::Tally formats;
    for (const Picture& picture : findings_.pictures) {
      ++octaves[std::bit_floor<unsigned>(std::min(picture.size.width, picture.size.height))];
      ++formats[fmt::format("{}, {}", dataset::FormatName(picture.format),
                            picture.grey ? "grey" : "colour")];
    }
    std::vector<std::pair<std::string, std::uint64_t>> sides;
    sides.reserve(octaves.size());
    for (const auto& [least, count] : octaves) {
      sides.emplace_back(fmt::format("{} to {} px", least, 2 * least - 1), count);
    }
    return fmt::format(
        R"(<h2>Sizes and formats</h2><div class="columns">{}{}{}</div>)",
        BarTable("Shorter side", sides), BarTable("Stored as", {formats.begin(), formats.end()}),
        BarTable("Converted", {manifest_.converted.begin(), manifest_.converted.end()}));
  }

  std::string RejectionSection() const {
    if (manifest_.rejected.empty()) return "<h2>Rejections</h2><p>No file was rejected.</p>";
    constexpr int kExamples = 5;
    const std::string path = dataset_.PathOf(dataset::kRejectedFile);
    const std::string lines = storage::ReadIfPresent(storage_, path).value_or("");
    std::map<std::string, std::vector<std::string>> examples;
    for (const std::string_view line : SplitText(lines, '\n')) {
      if (line.empty()) continue;
      ReadJson(line, Printable(path), [&](const Json& json) {
        std::vector<std::string>& shown = examples[json.at("reason").get<std::string>()];
        if (shown.size() == kExamples) return;
        shown.push_back(fmt::format("<bdi>{}</bdi> <small>{}</small>",
                                    HtmlText(NameFromJson(json.at("path"))),
                                    HtmlText(json.at("detail").get<std::string>())));
      });
    }
    std::string html = "<h2>Rejections</h2><table><tr><th>reason<th>files<th>such as";
    for (const auto& [reason, count] : manifest_.rejected) {
      html += fmt::format("<tr><td>{}<td>{}<td>{}", HtmlText(reason), FormatCount(count),
                          fmt::join(examples[reason], "<br>"));
    }
    return html + "</table>";
  }

  storage::Storage& storage_;
  const Findings& findings_;
  const dataset::Dataset& dataset_;
  const dataset::Manifest& manifest_;
  const std::set<std::uint32_t> dropped_;
};

}  // namespace

std::string FindingsAsPage(storage::Storage& storage, const Findings& findings) {
  constexpr std::string_view kPlace = "<!-- sections -->";
  return std::string(kPageFrame)
      .replace(kPageFrame.find(kPlace), kPlace.size(), PageWriter(storage, findings).Sections());
}

}  // namespace shardline::audit
