#pragma once

// The signs that a source has been misread.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/text/suggestion.h"
#include "shardline/dataset/format/manifest.h"
#include "shardline/source/listing/sample.h"

namespace shardline::source {

struct Doubt {
  std::string text;
  bool stops = false;     // Otherwise it is merely odd.
  Suggestions ways = {};  // Those that follow from this doubt alone. None has been tried.
  bool in_names = false;  // It is only about which classes there are.
};

using Images = std::vector<Sample::Image>;

// In classes that come from folders at `depth`, counted from 0.
std::optional<Doubt> DoubtFolders(const Images& images, std::size_t depth);

// In any labels. `classes` and `count` are of the whole listing, which `images` samples.
std::optional<Doubt> DoubtLabels(const Images& images, const dataset::Tally& classes,
                                 std::uint64_t count);

// Among the names of the classes that folders give, such as no_label.
std::optional<Doubt> DoubtFolderNames(const dataset::Tally& classes, std::size_t depth);

// Among the names of the classes that a label file gives, such as "cat dog" beside both.
std::optional<Doubt> DoubtLabelNames(const dataset::Tally& classes);

// The words of a name and what parts them, in turn. The first and the last are words, if empty
// ones.
std::vector<std::string_view> Tokens(std::string_view name);

// The split that a word such as "val", "test1" or "trainset" stands for.
std::optional<dataset::Split> SplitInToken(std::string_view token);

dataset::Tally ClassesOf(const Images& images);
bool AnyHasSeveralLabels(const Images& images);

// Each in a folder named after its first label, so that DoubtFolders can judge the classes alone.
Images InClassFolders(Images images);

// "2 classes: cat, dog", or "classes such as cat, dog" if there may be more.
std::string DescribeClasses(const dataset::Tally& classes, bool all_seen);

}  // namespace shardline::source
