#pragma once

// The findings of --deep, as they come from Python and as they are reported.

#include <string>
#include <string_view>
#include <vector>

#include "shardline/audit/audit.h"
#include "shardline/base/json/json_fwd.h"

namespace shardline::audit {

// {"model", "checked_labels", "mislabelled": [[picture, [class...], score]], "alike_classes":
// [[class, class, share]], "outliers": [[picture, score]]}
Leads LeadsFromJson(const Json& json);

std::vector<Total> DeepTotals(const Findings& findings);
Json DeepFindingsAsJson(const Findings& findings);
// A line each, for at most `most`. None if `key` is not one of DeepTotals.
std::vector<std::string> DeepExamples(std::string_view key, const Findings& findings,
                                      std::size_t most);

// A class's name, or with several labels an image, a list of them.
Json LabelsAsJson(const std::vector<std::int64_t>& ids, const dataset::Manifest& manifest);
std::string LabelsAsText(const std::vector<std::int64_t>& ids, const dataset::Manifest& manifest);

}  // namespace shardline::audit
