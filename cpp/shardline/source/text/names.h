#pragma once

// What can be told from a name alone.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/format/split.h"

namespace shardline::source {

// The split that a folder or a cell names, in any case and any usual spelling.
std::optional<dataset::Split> SplitCalled(std::string_view name);

// The last word that names one, as in train-00000-of-01024 or flowers-test.tfrecord.
std::optional<dataset::Split> SplitInName(std::string name);

// The deepest folder that holds both, ending in a slash unless it is empty.
std::string_view SharedFolder(std::string_view first, std::string_view last);

inline std::string_view FirstFolder(std::string_view name) {
  return name.substr(0, name.find('/'));
}

// In lower case and without its dot; empty if there is none.
std::string ExtensionOf(std::string_view path);

bool HasImageExtension(std::string_view path);
std::string_view WithoutImageExtension(std::string_view path);

// The format's name, if the extension is that of images which we do not read.
std::optional<std::string_view> UnreadFormatOf(std::string_view path);

inline bool NamesSomeImage(std::string_view path) {
  return HasImageExtension(path) || UnreadFormatOf(path);
}

// Whether the extension is a well-known one of something other than an image.
bool HasOtherExtension(std::string_view path);

// Whether any part of a relative path is hidden, or is a system's bookkeeping such as __MACOSX.
bool IsHidden(std::string_view name);
bool IsSystemFile(std::string_view name);

inline bool IsVisibleImage(std::string_view name) {
  return HasImageExtension(name) && !IsHidden(name) && !IsSystemFile(name);
}

// Sorts them, and drops repeats.
void SortDistinct(std::vector<std::string>& names);

// Without case, spaces and punctuation, so that "File Name" is "file_name".
std::string PlainName(std::string_view name);

// Whether the PlainName is one of `words`, which each have a space on either side.
bool IsOneOf(std::string_view words, std::string_view name);

// Whether a folder of this name holds images that are yet to be labelled.
bool MeansUnlabelled(std::string_view folder);

}  // namespace shardline::source
