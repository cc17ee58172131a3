#include "shardline/advise/hardware/quota.h"

#include <fmt/core.h>

#include <string_view>

namespace shardline::advise {

std::vector<QuotaUse> QuotaUses(const Machine& machine, const std::string& region,
                                bool preemptible) {
  const auto metric = [&](std::string_view name) {
    return fmt::format("aiplatform.googleapis.com/custom_model_training_{}{}",
                       preemptible ? "preemptible_" : "", name);
  };
  std::vector<QuotaUse> uses;
  if (!machine.quota.empty()) {
    const auto listed = machine.default_quota.find(region);
    const bool has_some = listed != machine.default_quota.end();
    uses.push_back({metric(machine.quota), machine.devices, has_some ? listed->second : 0});
  }
  if (machine.machine_type.starts_with("n1-")) uses.push_back({metric("cpus"), machine.vcpus, {}});
  return uses;
}

std::optional<QuotaUse> Shortfall(const std::vector<QuotaUse>& uses, const Quota& quota) {
  for (const QuotaUse& use : uses) {
    const auto known = quota.find(use.metric);
    const std::int64_t limit =
        known != quota.end() ? known->second : use.default_limit.value_or(use.amount);
    if (use.amount > limit) return use;
  }
  return std::nullopt;
}

}  // namespace shardline::advise
