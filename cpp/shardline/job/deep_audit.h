#pragma once

// `audit --deep` hands over to Python for the features, and comes back here to finish.

#include <span>

#include "shardline/audit/audit.h"
#include "shardline/job/command.h"

namespace shardline::job {

// `request` is the description's "audit", and `leads` is for audit::LeadsFromJson.
Outcome FinishDeepAudit(const Context& context, const dataset::Dataset& dataset,
                        const Json& request, const Json& leads,
                        std::span<const audit::Pair> candidates);

}  // namespace shardline::job
