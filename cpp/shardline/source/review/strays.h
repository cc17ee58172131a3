#pragma once

// Doubts about files that a listing passed over, though they may hold images or labels.

#include <optional>
#include <string>

#include "shardline/source/review/doubts.h"

namespace shardline::source {

// Archives with images that are not also there unpacked.
std::optional<Doubt> DoubtArchives(storage::Storage& storage, const Options& options,
                                   const Sample& sample);

// A file such as labels.csv that tells apart the images of one class folder.
std::optional<Doubt> DoubtLabelFile(storage::Storage& storage, const Options& options,
                                    const Sample& sample);

// The name of the file that is likeliest to hold labels, or nothing.
std::string LikelyLabelFile(const Options& options, const Sample& sample);

}  // namespace shardline::source
