#include "shardline/storage/mirror.h"

#include <filesystem>
#include <set>
#include <vector>

#include "shardline/base/threads/thread_pool.h"
#include "shardline/storage/local/writer.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::storage {
namespace {

constexpr int kFilesAtOnce = 16;

std::set<std::string> NamesUnder(Storage& storage, const std::string& folder) {
  std::set<std::string> names;
  const std::string prefix = AsFolder(folder);
  ForEachObject(storage, {.prefix = prefix},
                [&](ObjectInfo&& object) { names.insert(object.path.substr(prefix.size())); });
  return names;
}

void ForEachName(const std::set<std::string>& names,
                 const std::function<void(const std::string&)>& work) {
  const std::vector<std::string> all(names.begin(), names.end());
  ParallelFor(all.size(), kFilesAtOnce, [&](std::size_t i) { work(all[i]); });
}

void CopyNames(Storage& storage, const std::string& from, const std::string& to,
               std::set<std::string> names, const std::string& last) {
  const auto copy = [&](const std::string& name) {
    storage.Copy(Join(from, name), Join(to, name));
  };
  const bool has_last = names.erase(last) > 0;
  ForEachName(names, copy);
  if (has_last) copy(last);
}

}  // namespace

void CopyMissing(Storage& storage, const std::string& from, const std::string& to,
                 std::string_view last) {
  std::set<std::string> names = NamesUnder(storage, from);
  for (const std::string& name : NamesUnder(storage, to)) names.erase(name);
  CopyNames(storage, from, to, std::move(names), std::string(last));
}

void Mirror(Storage& storage, const std::string& from, const std::string& to,
            std::string_view last) {
  if (Scheme(to).empty()) {
    SweepScratchBeside(to);
    const std::string scratch = ScratchBeside(to);
    CopyMissing(storage, from, scratch);
    return ReplaceLocalFolder(scratch, to);
  }
  storage.Delete(Join(to, last));
  std::set<std::string> names = NamesUnder(storage, from);
  std::set<std::string> others = NamesUnder(storage, to);
  std::erase_if(others, [&](const std::string& name) { return names.contains(name); });
  ForEachName(others, [&](const std::string& name) { storage.Delete(Join(to, name)); });
  CopyNames(storage, from, to, std::move(names), std::string(last));
}

}  // namespace shardline::storage
