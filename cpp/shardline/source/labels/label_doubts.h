#pragma once

// What the labels of all a job's files show when they are taken together.

#include <functional>
#include <string>
#include <vector>

#include "shardline/source/labels/label_file.h"
#include "shardline/source/options.h"

namespace shardline::source {

// Whether labels such as 1.0 are whole numbers that were saved as floats, and not grades like 0.5.
// They also stay as they are if `known`, which gives classes that already exist, spells them so.
bool HoldsWholeFloats(const LabelUses& classes,
                      const std::function<std::vector<std::string>()>& known);

// Throws kData, with ways forward, if some labels seem not to be classes: marks for no label,
// measurements, coordinates or lists. The classes in `meant` are beyond doubt.
void RefuseDoubtfulLabels(const LabelSummary& summary, const std::vector<std::string>& meant,
                          const Options& options);

// Throws likewise if a column that is not read names the splits.
void RefuseUnreadSplits(const LabelSummary& summary);

}  // namespace shardline::source
