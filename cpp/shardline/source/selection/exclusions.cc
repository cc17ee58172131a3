#include "shardline/source/selection/exclusions.h"

#include <fmt/format.h>

#include <algorithm>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/source/text/encoding.h"
#include "shardline/source/text/lines.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

constexpr std::string_view kAuditMarks = "# From shardline audit:";

std::string AuditMark(std::string_view name) { return fmt::format("{:08x}", Hash(name) >> 32); }

struct Exclusion {
  std::string name;
  std::optional<dataset::Split> split = {};
  bool has_other_keys = false;
};

// Nothing for a blank line or a comment.
std::optional<Exclusion> ParseExclusion(std::string_view line) {
  line = TrimBlank(line);
  if (line.empty() || line.starts_with('#')) return std::nullopt;
  if (line.starts_with('"') && line.ends_with('"') && !Json::accept(line)) {
    line = line.substr(1, line.size() - 2);  // A spreadsheet's quotes.
  }
  if (!line.starts_with('"') && !line.starts_with("{\"")) return Exclusion{NameAsListed(line)};
  return ReadJson(line, "the line", [&](const Json& json) {
    const Json& path = json.is_string() ? json : json.at("path");
    Exclusion exclusion{NameAsListed(NameFromJson(path))};
    if (json.contains("split")) {
      exclusion.split = SplitCalled(json.at("split").get<std::string>());
      if (!exclusion.split) {
        throw Error(ErrorKind::kData, "the split must be train, validation or test");
      }
    }
    exclusion.has_other_keys = json.size() > (exclusion.split ? 2 : 1);
    return exclusion;
  });
}

}  // namespace

std::string NameAsListed(std::string_view typed) {
  std::string name = ComposeAccents(typed);
  std::ranges::replace(name, '\\', '/');
  return name.starts_with("./") ? name.substr(2) : name;
}

std::string_view OriginOf(std::optional<dataset::Split> split, const Options& options) {
  const bool is_apart = (split == dataset::Split::kValidation && !options.validation.empty()) ||
                        (split == dataset::Split::kTest && !options.test.empty());
  return is_apart ? dataset::SplitName(*split) : "";
}

Exclusions::Exclusions(storage::Storage& storage, Options options) : options_(std::move(options)) {
  if (options_.exclude.empty()) return;
  const storage::ObjectInfo file = RequireFile(storage, options_.exclude, "the --exclude file");
  std::set<std::string, std::less<>> marks;
  std::set<ImageKey> repeated;  // The audit repeats no line, so the user wrote one of them.
  LineReader lines(storage, file, options_.encoding);
  while (const std::optional<std::string_view> line = lines.Next()) {
    if (line->starts_with(kAuditMarks)) {
      for (const std::string_view mark : SplitText(TrimBlank(*line), ' ')) marks.emplace(mark);
    }
    try {
      std::optional<Exclusion> exclusion = ParseExclusion(*line);
      if (!exclusion) continue;
      ImageKey key(std::move(exclusion->name), std::nullopt);
      if (exclusion->split) key.second = OriginOf(exclusion->split, options_);
      if (!images_.emplace(key, lines.line()).second) repeated.insert(key);
    } catch (const Error& error) {
      throw lines.Problem(lines.line(), error.what());
    }
  }
  for (const auto& [key, line] : images_) {
    if (marks.contains(AuditMark(key.first)) && !repeated.contains(key)) from_audit_.insert(key);
  }
  if (!from_audit_.empty() && !options_.relabel.empty()) relabelling_.emplace(storage, options_);
}

bool Exclusions::Holds(const Entry& entry) const {
  if (images_.empty()) return false;
  return std::ranges::any_of(KeysOf(entry, options_), [&](const ImageKey& key) {
    if (!images_.contains(key)) return false;
    return !relabelling_ || !IsFromAudit(key) || relabelling_->LabelsOf(entry) == nullptr;
  });
}

std::uint64_t FirstForeignLine(std::string_view text) {
  if (text.find(kAuditMarks) != std::string_view::npos) return 0;
  std::uint64_t number = 0;
  for (const std::string_view line : SplitText(text, '\n')) {
    ++number;
    try {
      const std::optional<Exclusion> exclusion = ParseExclusion(line);
      if (exclusion && (exclusion->has_other_keys || !NamesSomeImage(exclusion->name)))
        return number;
    } catch (const Error&) {
      return number;
    }
  }
  return 0;
}

std::string WithAuditLines(std::string text, std::string_view lines) {
  std::set<std::pair<std::string, std::optional<dataset::Split>>> listed;
  for (const std::string_view line : SplitText(text, '\n')) {
    if (const auto exclusion = ParseExclusion(line))
      listed.emplace(exclusion->name, exclusion->split);
  }
  std::vector<std::string> marks;
  for (const std::string_view line : SplitText(lines, '\n')) {
    const std::optional<Exclusion> exclusion = ParseExclusion(line);
    if (!exclusion || listed.contains({exclusion->name, std::nullopt}) ||
        !listed.emplace(exclusion->name, exclusion->split).second) {
      continue;
    }
    (text += line) += '\n';
    marks.push_back(AuditMark(exclusion->name));
  }
  constexpr std::size_t kMarksOnLine = 8;
  for (std::size_t i = 0; i < marks.size(); i += kMarksOnLine) {
    const auto end = marks.begin() + std::min(i + kMarksOnLine, marks.size());
    text += fmt::format("{} {}\n", kAuditMarks, fmt::join(marks.begin() + i, end, " "));
  }
  return text;
}

std::string ExclusionText(storage::Storage& storage, const std::string& path,
                          const std::string& encoding) {
  const std::optional<storage::ObjectInfo> file = storage.Stat(path);
  if (!file) return "";
  std::string text;
  LineReader lines(storage, *file, encoding);
  while (const std::optional<std::string_view> line = lines.Next()) (text += *line) += '\n';
  return text;
}

std::string EncodeExclusions(std::string_view text, const std::string& encoding) {
  if (encoding.empty()) return std::string(text);
  Transcoder trial("UTF-8", encoding);
  std::string lines;
  for (const std::string_view line : SplitText(text, '\n')) {
    if (std::string unused; trial.Convert(line, unused)) {
      lines += line;
    } else if (!line.starts_with('#')) {
      // JSON can spell in ASCII a name that the encoding cannot.
      const bool is_json = line.starts_with('"') || line.starts_with("{\"");
      lines +=
          (is_json ? ParseJson(line, "an exclusion") : Json(EscapeBytes(line))).dump(-1, ' ', true);
    }
    lines += '\n';
  }
  if (!lines.empty()) lines.pop_back();
  std::string bytes;
  Transcoder("UTF-8", encoding).Convert(lines, bytes);
  return bytes;
}

std::string ExclusionLine(std::string_view name, std::optional<dataset::Split> split) {
  const std::string escaped = EscapeBytes(name);
  if (split) return CompactJson({{"path", escaped}, {"split", dataset::SplitName(*split)}}) + '\n';
  const bool is_plain = !name.empty() && Printable(name) == name && TrimBlank(name) == name &&
                        std::string_view("#\"{=+-@").find(name.front()) == std::string_view::npos;
  if (is_plain) return std::string(name) + '\n';
  const bool is_formula = name.find_first_of("=+-@") == 0;  // To a spreadsheet.
  return CompactJson(is_formula ? "./" + escaped : escaped) + '\n';
}

}  // namespace shardline::source
