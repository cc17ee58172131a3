#pragma once

// ResNet-50's speed on any machine, from the figures published for some.

#include <vector>

#include "shardline/advise/hardware/catalogue.h"
#include "shardline/advise/range.h"

namespace shardline::advise {

bool HasPublishedFigure(const Catalogue& catalogue, const Machine& machine);
bool HasPublishedFigure(const Catalogue& catalogue, const Family& family);

// Images a second on each of `devices` in one machine or slice, with input to spare.
Range ReferenceSpeed(const Catalogue& catalogue, const Family& family, int devices);

struct HeldOutFigure {
  Figure figure;
  Range predicted;   // From all the other figures.
  double error = 0;  // Of the typical value, as a signed share of the published one.
};

// Leaves each figure out in turn. Throws kUsage if there are fewer than two.
std::vector<HeldOutFigure> LeaveOneOut(const Catalogue& catalogue);
double MedianAbsoluteError(const std::vector<HeldOutFigure>& figures);

}  // namespace shardline::advise
