// Plans a made-up listing of ImageNet-like paths as a local pack does, for scale.py to measure.

#include <fmt/core.h>

#include <cstdio>
#include <exception>

#include "shardline/base/text/text.h"
#include "shardline/pack/listing/entry_store.h"
#include "shardline/pack/planning/planner.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::pack {
namespace {

source::Entry MadeUpEntry(std::uint64_t number) {
  const std::string label = fmt::format("n{:08}", number % 1000);
  const std::string name = fmt::format("{0}/{0}_{1}.JPEG", label, number);
  return {.name = name,
          .path = "/mnt/disks/photos/imagenet/train/" + name,
          .version = fmt::format("1700000000.{:09}-110000", number),
          .size = 110'000,
          .labels = {label}};
}

bool PlansEveryPath(std::uint64_t count) {
  const Options options{.source = {.source = "/in"}, .dataset = "/out"};
  Summary summary;
  EntryStore entries;
  for (std::uint64_t i = 0; i < count; ++i) {
    source::Entry entry = MadeUpEntry(i);
    summary.Add(entry, options);
    entries.Add(std::move(entry));
  }
  const Plan plan = MakePlan(*storage::OpenMemory(), options, {}, std::move(summary));
  entries.Distribute(plan);
  std::uint64_t assigned = 0;
  for (const auto& shard : dataset::AllShards(plan.shards))
    assigned += entries.EntriesOf(shard).size();
  return assigned == count;
}

}  // namespace
}  // namespace shardline::pack

int main(int argc, char** argv) {
  try {
    const auto count = shardline::ParseUnsigned(argc == 2 ? argv[1] : "");
    if (count) return shardline::pack::PlansEveryPath(*count) ? 0 : 1;
    std::fputs("usage: plan_benchmark PATHS\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}
