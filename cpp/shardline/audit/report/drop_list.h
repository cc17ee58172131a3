#pragma once

#include <set>
#include <string>

#include "shardline/audit/audit.h"

namespace shardline::audit {

inline constexpr std::string_view kDropRule =
    "Among copies, those in test stay, or else those in validation, and the others go. Of copies "
    "in train alone one stays: the largest that has the commonest label.";

// Those that kDropRule drops of every group and similar pair. After --deep, also outliers, and the
// suspects in train. A class keeps a training image, unless each has an identical file in another
// split.
std::set<std::uint32_t> PicturesToDrop(const Findings& findings);

// The same, as the lines of a file for `pack --exclude`.
std::string ExclusionLines(const Findings& findings);

}  // namespace shardline::audit
