#pragma once

// The --exclude file: a line for each image to leave out, by its image/filename. Blank lines and
// lines that start with # say nothing. A line may also be a JSON string, or an object with "path"
// and "split" for a name that --validation or --test has too.
//
// `audit` follows the lines that it adds with comments that hold a hash of each name. Those lines
// alone give way to --relabel, wherever the user moves them or puts other lines.

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "shardline/source/entry.h"
#include "shardline/source/options.h"
#include "shardline/source/selection/relabelling.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

inline constexpr std::string_view kExcludedReason = "excluded";

// Which of the sources given apart a split's images come from: "validation", "test", or empty
// for the main one.
std::string_view OriginOf(std::optional<dataset::Split> split, const Options& options);

// As a label file's paths are read: ./a\b.jpg is a/b.jpg.
std::string NameAsListed(std::string_view typed);

class Exclusions {
 public:
  // Reads `options.exclude`, if there is one.
  Exclusions(storage::Storage& storage, Options options);

  bool Holds(const Entry& entry) const;
  bool IsFromAudit(const ImageKey& key) const { return from_audit_.contains(key); }

  const NamedImages& images() const { return images_; }

 private:
  Options options_;
  NamedImages images_;
  std::set<ImageKey> from_audit_;
  std::optional<Relabelling> relabelling_;  // If any line may give way to it.
};

// The number of the first line that shows `text` to be no list of exclusions, or else 0.
std::uint64_t FirstForeignLine(std::string_view text);

// `text`, followed by those of an audit's `lines` that it lacks.
std::string WithAuditLines(std::string text, std::string_view lines);

// The file's lines as UTF-8, each with its end. Empty if it is absent.
std::string ExclusionText(storage::Storage& storage, const std::string& path,
                          const std::string& encoding = "");

// The bytes of a file of such lines that is to be read with this --encoding.
std::string EncodeExclusions(std::string_view text, const std::string& encoding);

// The line, with its end, that stands for `name`: in any split, or only in the one given.
std::string ExclusionLine(std::string_view name, std::optional<dataset::Split> split = {});

}  // namespace shardline::source
