#pragma once

// The end of `audit`: from its findings to its files and its outcome.

#include <span>
#include <string>
#include <vector>

#include "shardline/audit/audit.h"
#include "shardline/commands/command.h"

namespace shardline::commands {

// The options of the same names. An empty path means no such file.
struct AuditOutputs {
  std::string html;
  std::string exclusions;
  std::vector<std::string> fail_on;
};

// Throws kData if a file is in the way that is not an audit's page, or not a list of exclusions.
void RequireOwnFiles(storage::Storage& storage, const dataset::Dataset& dataset,
                     const AuditOutputs& wanted);

Outcome ReportFindings(const Context& context, const audit::Findings& findings,
                       const AuditOutputs& wanted);

// `audit --deep` hands over to Python for the features, and comes back here to finish.
// `request` is the description's "audit", and `leads` is for audit::LeadsFromJson.
Outcome FinishDeepAudit(const Context& context, const dataset::Dataset& dataset,
                        const Json& request, const Json& leads,
                        std::span<const audit::Pair> candidates);

}  // namespace shardline::commands
