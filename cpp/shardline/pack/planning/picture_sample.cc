#include "shardline/pack/planning/picture_sample.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "shardline/base/hash.h"
#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/image/prepare/prepare.h"
#include "shardline/pack/harm.h"
#include "shardline/pack/writing/converter.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

// A sample has at most 1,024 files and 1 GiB. Files that the listing had to decompress travel with
// it, so it holds only 16 MiB of those.
constexpr std::uint64_t kMostSampleWeight = 1 << 30;

std::uint64_t SampleWeight(const source::Entry& entry) {
  constexpr std::uint64_t kLeast = 1 << 20;
  return std::ranges::max({kLeast, entry.size, std::uint64_t{64} * entry.content.size()});
}

Harm LookAt(storage::Storage& storage, std::span<const source::Entry* const> entries,
            const Options& options) {
  constexpr int kReadsInFlight = 16;
  const bool is_remote = !storage::Scheme(options.source.source).empty();
  const int ways = std::max(ThreadCount(options.threads), is_remote ? kReadsInFlight : 1);
  MemoryBudget budget(std::uint64_t{1} << 30);
  std::vector<std::pair<image::Losses, std::string>> looks(entries.size());
  ParallelFor(entries.size(), ways, [&](std::size_t i) {
    const source::Entry& entry = *entries[i];
    // Packing will meet any other fault again, and knows what to do about it.
    try {
      std::future<std::string> read = FetchImage(storage, entry);
      looks[i].first =
          image::LossesOf(read.valid() ? read.get() : entry.content, options.rendering, budget);
    } catch (const image::Ruined& ruined) {
      looks[i] = {ruined.losses(), ruined.what()};
    } catch (const image::BadImage&) {
      return;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kCancelled) throw;
    }
  });
  Harm harm;
  for (std::size_t i = 0; i < looks.size(); ++i) {
    harm.Add(looks[i].first, entries[i]->name, looks[i].second);
  }
  return harm;
}

// A sound source pays only for this glance, which passes over what --reuse vouches for.
bool LooksDoubtful(storage::Storage& storage, std::vector<const source::Entry*> entries,
                   const Plan& plan) {
  constexpr std::size_t kGlance = 64;
  entries.resize(std::min(entries.size(), kGlance));
  if (plan.reuses) {
    EarlierDataset earlier(storage, plan);
    std::erase_if(entries, [&](const source::Entry* entry) {
      const std::optional<EarlierInput> before = earlier.Find(*entry);
      return before && before->screened;
    });
  }
  const image::Losses losses = LookAt(storage, entries, plan.options).losses;
  return losses.ruined > 0 || losses.dim > 0;
}

}  // namespace

void PictureSample::Add(const source::Entry& entry) {
  if (entry.kind != source::EntryKind::kImage || entry.size > image::kMaxFileBytes) return;
  if (IsNamedJpeg(entry.name)) return;
  ++population_;
  Keep(entry);
}

void PictureSample::Merge(const PictureSample& other) {
  population_ += other.population_;
  cutoff_ = std::min(cutoff_, other.cutoff_);
  Trim();
  for (const auto& [hash, entry] : other.entries_) Keep(entry);
}

void PictureSample::Keep(const source::Entry& entry) {
  // Sources given apart may share a name.
  const std::uint64_t hash = Hash(entry.name, entry.size);
  if (hash >= cutoff_ || entries_.contains(hash)) return;
  entries_[hash] = {.name = entry.name,
                    .path = entry.path,
                    .version = entry.version,
                    .size = entry.size,
                    .offset = entry.offset,
                    .content = entry.content,
                    .labels = entry.labels,
                    .split = entry.split,
                    .group = entry.group};
  weight_ += SampleWeight(entry);
  Trim();
}

void PictureSample::Trim() {
  while (!entries_.empty()) {
    const auto last = std::prev(entries_.end());
    if (last->first < cutoff_ && weight_ <= kMostSampleWeight) return;
    cutoff_ = std::min(cutoff_, last->first);
    weight_ -= SampleWeight(last->second);
    entries_.erase(last);
  }
}

void PictureSample::RequireFaithful(storage::Storage& storage, const Plan& plan) const {
  if (entries_.empty() || plan.options.dry_run) return;
  // Finished shards are not fetched again. The others are judged as they are written.
  if (!plan.options.overwrite &&
      ReadSavedFingerprint(storage, plan.options.dataset) == plan.fingerprint) {
    return;
  }

  std::vector<const source::Entry*> all;
  all.reserve(entries_.size());
  for (const auto& [hash, entry] : entries_) all.push_back(&entry);

  if (!LooksDoubtful(storage, all, plan)) return;

  Harm harm = LookAt(storage, all, plan.options);
  harm.scale = static_cast<double>(population_) / static_cast<double>(all.size());
  harm.is_whole = population_ == all.size();
  if (!harm.IsTooMuch(plan)) return;
  if (harm.losses.blank > 0) {
    Options other = plan.options;
    other.rendering.background = image::ContrastTo(other.rendering.background);
    harm.has_both_shades = LookAt(storage, all, other).losses.blank > 0;
  }
  throw harm.Stop(plan);
}

}  // namespace shardline::pack
