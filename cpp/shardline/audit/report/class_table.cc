#include "shardline/audit/report/class_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "shardline/audit/report/html.h"
#include "shardline/base/text/text.h"

namespace shardline::audit {
namespace {

constexpr std::size_t kSampleBytes = 3'300'000;
constexpr std::size_t kClassRowBytes = 3'600'000;
constexpr std::size_t kFirstClassRows = 200;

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

}  // namespace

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

}  // namespace shardline::audit
