#pragma once

// Sources whose paths name the classes.

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "shardline/source/entry.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/listing/ranges.h"
#include "shardline/source/text/pattern.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// For an image in a described folder, until it is joined with its row.
inline constexpr const char* kOmittedDetail = "the folder's label file does not name it";

// All that is needed to tell what a file under `root` is. Folders end in a slash.
struct FolderSource {
  std::string root;
  bool split_folders = false;                // SPLIT/CLASS/..., as opposed to CLASS/...
  std::optional<dataset::Split> split = {};  // For every image, whatever its folder says.
  std::vector<std::string> unlabelled = {};  // Test folders without classes, relative to `root`.
  std::vector<std::string> excluded = {};    // Whole paths that are never listed.
  std::string layout = {};                   // --layout, which replaces `split_folders`.
  std::vector<std::string> described = {};   // Whole paths of folders that a label file labels.

  std::string_view PatternText() const;

  auto Fields() {
    return std::tie(root, split_folders, split, unlabelled, excluded, layout, described);
  }
};

// What a file's place alone says; nothing if it gives no class. `pattern` is the source's.
std::optional<Placement> Place(const FolderSource& source, const Pattern& pattern,
                               std::string_view path);

// The entries of a range, in byte order of path. What Shardline itself wrote is left out.
class FolderReader {
 public:
  FolderReader(storage::Storage& storage, FolderSource source, const NameRange& range = {});

  // Only what lies under `folder`.
  FolderReader(storage::Storage& storage, FolderSource source, const std::string& folder);

  std::optional<Entry> Next();

 private:
  bool IsOurOutput(std::string_view path);
  Entry EntryFor(Found found) const;
  void LookIntoClass(const Entry& entry);

  storage::Storage& storage_;
  const FolderSource source_;
  const Pattern pattern_{source_.PatternText()};
  Lister lister_;
  std::string checked_;  // The last folder looked at for our outputs, with those above it.
  std::string output_;   // The last output found.
  std::string sniffed_;  // The last class folder looked into for images, and what was found.
  bool has_images_ = false;
  std::string unread_;  // Otherwise, why its images cannot be read, if it has such.
};

}  // namespace shardline::source
