#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardline/dataset/format/split.h"

namespace shardline::source {

enum class EntryKind : std::uint8_t {
  kImage,     // To be read and packed.
  kRejected,  // Known to be unusable without reading it, such as "missing" or "unlabelled".
  kIgnored,   // Never meant as an input, such as Thumbs.db.
};

// One input, as the listing saw it.
struct Entry {
  EntryKind kind = EntryKind::kImage;

  // Relative to its source, with /; an absolute URI stays whole. It becomes image/filename and
  // is hashed to place the record, so it must not depend on where the source lies.
  std::string name = {};

  std::string path = {};  // For Storage.
  std::string version = {};
  std::uint64_t size = 0;
  // An image inside a record is `size` bytes at `offset` within `path`. If that file is compressed,
  // the image is `content` instead. Either way its version is VersionOfContent.
  std::optional<std::uint64_t> offset = {};
  std::string content = {};
  std::optional<std::uint32_t> crc32c = {};  // Of the image's file, if that is known yet.

  std::vector<std::string> labels = {};      // Class names: composed, sorted and distinct.
  std::optional<dataset::Split> split = {};  // When the source names one.
  std::string group = {};                    // Images of one group share a split. Empty for none.

  // The ids that the source gives those classes, if it does. Only a listing's summary uses them.
  std::vector<std::pair<std::string, std::int64_t>> class_numbers = {};

  // Unless it is an image: a stable word, and a sentence that names no absolute path.
  std::string reason = {};
  std::string detail = {};

  std::string columns = {};  // What --keep-columns carries: a JSON object, or nothing.
  // The classes that a rejected entry was meant for. Only a listing's summary uses them.
  std::vector<std::string> lost_labels = {};
  bool relabelled = false;         // By --relabel. Likewise only for the summary.
  bool from_later_source = false;  // Not from the first SOURCE, so that its sample leaves it out.
  std::uint32_t prefix_size = 0;   // So much of its name says which SOURCE that is.
  bool outlasts_ignore = false;    // Another source labels it, and --ignore drops its class folder.
  // Why it stops the job, unless --ignore or --exclude leaves it out or --relabel labels it.
  std::string fault = {};

  // As its source names it when it is alone.
  std::string OwnName() const { return name.substr(prefix_size); }

  bool operator==(const Entry&) const = default;
};

std::string VersionOfContent(std::string_view image);

// Marks it as from a later SOURCE, whose names start with `prefix`.
void NameAsLater(std::string_view prefix, Entry& entry);

// Both take its labels away.
void Reject(Entry& entry, std::string_view reason, std::string detail);
void Ignore(Entry& entry, std::string_view reason, std::string detail);

}  // namespace shardline::source
