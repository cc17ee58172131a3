#include "shardline/audit/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>

#include "shardline/audit/class_table.h"
#include "shardline/audit/drop_list.h"
#include "shardline/audit/html.h"
#include "shardline/audit/report.h"
#include "shardline/base/json.h"
#include "shardline/dataset/image_record.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/path.h"

namespace shardline::audit {
namespace {

constexpr std::string_view kPageFrame =
#include "page.inc"
    ;

// These sections' shares of 10 MB. Each may go over by one item.
constexpr std::size_t kDuplicateBytes = 2'000'000;
constexpr std::size_t kOddBytes = 150'000;

constexpr int kFigureSide = 112;
constexpr std::size_t kMostMembers = 6;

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
        manifest_(dataset_.manifest) {}

  std::string Sections() const {
    return Heading() + DuplicateSection() + OddSection() + ClassTable(storage_, findings_) +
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
    const Selection dropped = CopiesToDrop(group, findings_.pictures);
    std::string html = fmt::format(
        R"(<div class="group"><b class="grave">{}{}</b>{}<div class="cards">)",
        group.leak ? "Leak · " : "", group.conflict ? "Conflict · " : "",
        Counted(group.members.size(), "", group.exact ? "exact copies" : "near copies"));
    for (std::size_t i = 0; i < std::min(group.members.size(), kMostMembers); ++i) {
      html += Figure(group.members[i], std::ranges::count(dropped, group.members[i]) > 0);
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

  std::string OddSection() const {
    std::string html;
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
                                    HtmlText(UnescapeBytes(json.at("path").get<std::string>())),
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
};

}  // namespace

std::string FindingsAsPage(storage::Storage& storage, const Findings& findings) {
  constexpr std::string_view kPlace = "<!-- sections -->";
  return std::string(kPageFrame)
      .replace(kPageFrame.find(kPlace), kPlace.size(), PageWriter(storage, findings).Sections());
}

}  // namespace shardline::audit
