#pragma once

// The advisor's results, as text for people and as JSON.

#include <string>
#include <vector>

#include "shardline/advise/advise.h"
#include "shardline/advise/hardware/catalogue.h"
#include "shardline/advise/hardware/reference.h"
#include "shardline/base/json/json_fwd.h"

namespace shardline::advise {

// Unless `all`, the table keeps to each family's smallest machine, those with a published figure,
// and the recommended one.
std::string AdviceAsText(const Catalogue& catalogue, const Workload& workload, const Advice& advice,
                         bool all);
Json AdviceAsJson(const Catalogue& catalogue, const Workload& workload, const Advice& advice);

std::string MachinesAsText(const Catalogue& catalogue);
Json MachinesAsJson(const Catalogue& catalogue);

std::string AccuracyAsText(const std::vector<HeldOutFigure>& figures);
Json AccuracyAsJson(const std::vector<HeldOutFigure>& figures);

}  // namespace shardline::advise
