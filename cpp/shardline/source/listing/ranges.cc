#include "shardline/source/listing/ranges.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/source/listing/lister.h"

namespace shardline::source {
namespace {

constexpr std::size_t kPageNames = 1000;

// Asks small questions about one range of the names under a folder.
class Prober {
 public:
  Prober(storage::Storage& storage, std::string folder, NameRange range)
      : storage_(storage), folder_(std::move(folder)), range_(std::move(range)) {}

  // The last name of the first page, if that page is full.
  std::optional<std::string> EndOfFullPage() const {
    Lister lister(storage_, {folder_, true, range_.start, range_.end, kPageNames});
    for (std::size_t count = 1; std::optional<Found> found = lister.Next(); ++count) {
      if (count == kPageNames) return found->object.path;
    }
    return std::nullopt;
  }

  // Takes the names for a trie, finds its first fork above or at `name`, and returns the first name
  // of each later branch.
  std::vector<std::string> BranchesAfter(std::string name) const {
    std::size_t low = folder_.size() + 1;
    std::size_t high = name.size();
    while (low < high) {
      const std::size_t middle = (low + high) / 2;
      if (FirstPast(name, middle)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    constexpr std::size_t kMostBranches = 64;
    std::vector<std::string> branches;
    while (branches.size() < kMostBranches) {
      const std::optional<std::string> next = FirstPast(name, low);
      if (!next || *next <= name) break;
      branches.push_back(name = *next);
    }
    return branches;
  }

 private:
  // The first name after all that share `length` bytes with `name`.
  std::optional<std::string> FirstPast(std::string_view name, std::size_t length) const {
    // A bucket takes only UTF-8, so the bound is whole characters and then the highest there is.
    while (length < name.size() && (name[length] & 0xc0) == 0x80) ++length;
    const std::string start = std::string(name.substr(0, length)) + "\U0010FFFF";
    if (!range_.Holds(start)) return std::nullopt;
    const std::optional<Found> found =
        Lister(storage_, {folder_, true, start, range_.end, 1}).Next();
    return found ? std::optional(found->object.path) : std::nullopt;
  }

  storage::Storage& storage_;
  const std::string folder_;
  const NameRange range_;
};

std::vector<std::string> ProbeForCuts(storage::Storage& storage, const std::string& folder,
                                      std::size_t ways) {
  constexpr int kMostRounds = 16;
  constexpr int kRequestsInFlight = 32;
  std::vector<std::string> cuts;
  std::vector<NameRange> open(1);
  for (int round = 0; round < kMostRounds && !open.empty() && open.size() < ways; ++round) {
    std::vector<std::vector<std::string>> found(open.size());
    ParallelFor(open.size(), kRequestsInFlight, [&](std::size_t i) {
      // A range that fits in a page is not cut.
      const Prober prober(storage, folder, open[i]);
      if (const auto name = prober.EndOfFullPage()) found[i] = prober.BranchesAfter(*name);
    });
    std::vector<NameRange> smaller;
    for (std::size_t i = 0; i < open.size(); ++i) {
      if (found[i].empty()) continue;
      for (const std::string& cut : found[i]) {
        smaller.push_back({std::exchange(open[i].start, cut), cut});
        cuts.push_back(cut);
      }
      smaller.push_back(open[i]);
    }
    open = std::move(smaller);
  }
  return cuts;
}

// The shallowest level of subfolders that has `ways` of them, or the deepest that we look at.
std::vector<std::string> SubfolderCuts(storage::Storage& storage, const std::string& folder,
                                       std::size_t ways) {
  constexpr int kMostLevels = 3;
  std::vector<std::string> cuts;
  std::vector<std::string> level = {folder};
  for (int depth = 0; depth < kMostLevels && level.size() < ways; ++depth) {
    std::vector<std::string> below;
    for (const std::string& parent : level) {
      try {
        Lister lister(storage, {.prefix = parent, .recursive = false});
        for (std::size_t files = 0; files < kPageNames;) {
          const std::optional<Found> found = lister.Next();
          if (!found) break;
          files += found->is_folder ? 0 : 1;
          if (found->is_folder) below.push_back(found->object.path);
        }
      } catch (const Error& error) {
        // The listing itself reports a folder that it may not enter.
        if (error.kind() != ErrorKind::kPermission) throw;
      }
    }
    cuts.insert(cuts.end(), below.begin(), below.end());
    level = std::move(below);
  }
  return cuts;
}

}  // namespace

std::vector<NameRange> RangesBetween(std::vector<std::string> samples, std::size_t count) {
  std::ranges::sort(samples);
  count = std::min(count, samples.size() + 1);
  std::vector<NameRange> ranges(1);
  for (std::size_t i = 1; i < count; ++i) {
    const std::string& cut = samples[(i * (samples.size() + 1) / count) - 1];
    if (cut <= ranges.back().start) continue;
    ranges.back().end = cut;
    ranges.push_back({.start = cut});
  }
  return ranges;
}

std::vector<NameRange> DivideFolder(storage::Storage& storage, const std::string& folder,
                                    int ways) {
  if (ways <= 1) return {NameRange()};
  const auto count = static_cast<std::size_t>(ways);
  // Ranges differ in size, and spare ones let workers even that out.
  constexpr std::size_t kRangesPerWay = 4;
  if (!IsOnDisk(folder)) {
    return RangesBetween(ProbeForCuts(storage, folder, count), count * kRangesPerWay);
  }
  if (!Prober(storage, folder, {}).EndOfFullPage()) return {NameRange()};
  return RangesBetween(SubfolderCuts(storage, folder, count), count * kRangesPerWay);
}

}  // namespace shardline::source
