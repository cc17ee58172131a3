#include "shardline/source/selection/exclusions.h"

#include <algorithm>

#include "shardline/base/json/json.h"
#include "shardline/source/selection/names.h"
#include "shardline/source/selection/per_job.h"
#include "shardline/source/text/encoding.h"
#include "shardline/source/text/lines.h"

namespace shardline::source {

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
  const std::optional<storage::ObjectInfo> file = storage.Stat(options_.exclude);
  if (!file) {
    throw Error(ErrorKind::kNotFound, "the --exclude file {} does not exist; check the path",
                Printable(options_.exclude));
  }
  LineReader lines(storage, *file, options_.encoding);
  while (const std::optional<std::string_view> line = lines.Next()) {
    try {
      Add(TrimBlank(*line));
    } catch (const Error& error) {
      throw lines.Problem(lines.line(), error.what());
    }
  }
  lines.NoteEncoding(notes_);
}

std::shared_ptr<const Exclusions> Exclusions::OfJob(storage::Storage& storage,
                                                    const Options& options, std::uint64_t job) {
  if (options.exclude.empty()) return std::make_shared<Exclusions>(storage, options);
  return ReadOncePerJob<Exclusions>(storage, options, job);
}

void Exclusions::Add(std::string_view line) {
  if (line.empty() || line.starts_with('#')) return;
  if (line.starts_with('"') && line.ends_with('"') && !Json::accept(line)) {
    line = line.substr(1, line.size() - 2);  // A spreadsheet's quotes.
  }
  if (!line.starts_with('"') && !line.starts_with("{\"")) {
    names_.insert(NameAsListed(line));
    return;
  }
  ReadJson(line, "the line", [&](const Json& json) {
    const Json& path = json.is_string() ? json : json.at("path");
    std::string name = NameAsListed(UnescapeBytes(path.get<std::string>()));
    if (!json.contains("split")) {
      names_.insert(std::move(name));
    } else if (const auto split = SplitCalled(json.at("split").get<std::string>())) {
      names_by_origin_.emplace(std::move(name), OriginOf(split, options_));
    } else {
      throw Error(ErrorKind::kData, "the split must be train, validation or test");
    }
  });
}

bool Exclusions::Holds(const Entry& entry) const {
  if (size() == 0) return false;
  const std::string name = NameAsListed(entry.name);
  return names_.contains(name) || names_.contains(NameAsListed(entry.path)) ||
         names_by_origin_.contains({name, OriginOf(entry.split, options_)});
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
