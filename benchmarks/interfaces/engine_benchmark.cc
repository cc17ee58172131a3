// One piece of work through the C++ API: engine_benchmark WORK SOURCE DATASET

#include <fmt/core.h>

#include <chrono>
#include <exception>
#include <string>

#include "shardline/audit/audit.h"
#include "shardline/dataset/verify.h"
#include "shardline/loader/loader.h"
#include "shardline/pack/pack.h"
#include "shardline/storage/open.h"

namespace shardline {
namespace {

void Do(const std::string& work, const std::string& source, const std::string& path) {
  const auto storage = storage::Open();
  Progress silence;
  if (work == "pack") {
    pack::Options options;
    options.source.source = source;
    options.dataset = path;
    pack::Pack(*storage, options, silence);
    return;
  }
  const dataset::Dataset dataset = dataset::Open(*storage, path);
  if (work == "verify") dataset::Verify(*storage, dataset, {}, silence);
  if (work == "audit") audit::Audit(*storage, dataset, 0, silence);
  if (work != "load") return;
  loader::Loader loader(*storage, dataset, {.batch_size = 64, .size = 224});
  while (loader.Next()) continue;
}

}  // namespace
}  // namespace shardline

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  const auto start = std::chrono::steady_clock::now();
  shardline::Do(argv[1], argv[2], argv[3]);
  fmt::print("{}\n",
             std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
