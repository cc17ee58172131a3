#pragma once

// The signs that a source has been misread. Each stops the job, so each must be rare in a sound
// one.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/dataset/format/manifest.h"
#include "shardline/source/listing/sample.h"
#include "shardline/source/review/review.h"

namespace shardline::source {

struct Doubt {
  std::string text;
  // The mends for it, untried. Nothing if the whole source has to be read in some other way.
  std::optional<Suggestions> ways = {};
  bool in_names = false;  // It is only about which classes there are, so a class list settles it.
};

using Images = std::vector<Sample::Image>;

// The first, if there is any.
std::optional<Doubt> FindDoubt(storage::Storage& storage, const Options& options,
                               const Settings& settings, const Listed& listed);

// Whether the classes come from folders, with no --layout to say so.
bool WasDetected(const Options& options, const Listed& listed);

// In classes that come from folders at `depth`, counted from 0.
std::optional<Doubt> DoubtFolders(const Images& images, std::size_t depth);

// That one such folder is no class but holds them all. `classes` are of the whole listing.
std::optional<Doubt> DoubtWrapper(const Images& images, std::size_t depth,
                                  const dataset::Tally& classes);

// In any labels. `classes` and `count` are of the whole listing, which `images` samples.
std::optional<Doubt> DoubtLabels(const Images& images, const dataset::Tally& classes,
                                 std::uint64_t count);

// Whether nearly every file's name starts with its label, and that is a word, as no patient's is.
bool AreNamedAfterLabels(const Images& images);

// The words of a name and what parts them, in turn. The first and the last are words, if empty
// ones.
std::vector<std::string_view> Tokens(std::string_view name);

// The split that a word such as "val", "test1" or "trainset" stands for.
std::optional<dataset::Split> SplitInToken(std::string_view token);

// The class of all the images but a few, such as the pictures for a download's README.
std::optional<std::string> OnlyClass(const dataset::Tally& classes);

dataset::Tally ClassesOf(const Images& images);
bool AnyHasSeveralLabels(const Images& images);

// Each in a folder named after its first label, so that DoubtFolders can judge the classes alone.
Images InClassFolders(Images images);

// "2 classes: cat, dog", or "classes such as cat, dog" if there may be more.
std::string DescribeClasses(const dataset::Tally& classes, bool all_seen);

}  // namespace shardline::source
