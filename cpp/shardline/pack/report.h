#pragma once

#include <optional>
#include <string>

#include "shardline/base/json/json_fwd.h"
#include "shardline/dataset/dataset.h"
#include "shardline/pack/plan.h"

namespace shardline::pack {

struct Report {
  Plan plan;
  std::optional<dataset::Dataset> dataset;  // None after a dry run.
  bool up_to_date = false;                  // It was finished already.
  std::uint64_t reused = 0;                 // Records that came from `plan.options.reuse`.

  bool NeedsWriting() const { return !dataset && !plan.options.dry_run; }
};

Json ReportAsJson(const Report& report);
std::string ReportAsText(const Report& report);

}  // namespace shardline::pack
