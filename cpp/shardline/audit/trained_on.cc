#include "shardline/audit/trained_on.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>

#include "shardline/audit/copies/disjoint_sets.h"
#include "shardline/base/error.h"
#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/objects.h"

namespace shardline::audit {
namespace {

constexpr std::string_view kMagic = "SLTRAIN1";

struct Header {
  std::array<char, kMagic.size()> magic{};
  std::uint64_t prints = 0;
  std::uint32_t is_uniform = 0;
  std::uint32_t crc32c = 0;  // Of the prints.
};

template <typename Value>
std::string_view BytesOf(std::span<const Value> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// Of the classes' names, since their ids may change. The order does not matter.
std::uint64_t LabelsHash(const dataset::ImageRecord& record, const dataset::Manifest& manifest) {
  std::uint64_t sum = 0;
  for (const std::int64_t label : record.labels) sum += Hash(manifest.classes[label]);
  return sum;
}

const Print* PrintWith(const TrainedOn& memory, std::uint64_t bytes_hash) {
  const auto found = std::ranges::lower_bound(memory.prints, bytes_hash, {}, &Print::bytes_hash);
  return found != memory.prints.end() && found->bytes_hash == bytes_hash ? &*found : nullptr;
}

void SortAndDistinguish(std::vector<Print>& prints) {
  std::ranges::sort(prints, {},
                    [](const Print& each) { return std::pair(each.bytes_hash, each.labels_hash); });
  prints.erase(std::ranges::unique(prints, {}, &Print::bytes_hash).begin(), prints.end());
}

bool SampleIsUniform(const Pass& pass, const TrainedOn& memory) {
  constexpr std::uint64_t kSampled = 200;
  const LookAlikes index(memory.prints, pass.threads);
  std::atomic<int> sampled = 0;
  std::atomic<int> in_gap = 0;
  Progress silence;
  const auto look = [&](std::size_t, const RecordPlace&, const dataset::ImageRecord& record) {
    const std::vector<Match> matches = index.Find(MiniatureOf(record));
    const std::uint64_t own = Hash(record.encoded);
    ++sampled;
    in_gap += std::ranges::any_of(matches, [&](const Match& match) {
      return IsInGap(match) && memory.prints[match.print].bytes_hash != own;
    });
  };
  Pass{pass.storage, pass.dataset, pass.threads, silence}.Over(dataset::Split::kTrain, look,
                                                               kSampled);
  return IsUniform(sampled, in_gap);
}

}  // namespace

TrainedOn Remember(const Pass& pass, std::uint64_t count, const TrainedOn& known) {
  TrainedOn memory{std::vector<Print>(count)};
  pass.progress.Begin("Noting the training images", count);
  const auto note = [&](std::size_t number, const RecordPlace&,
                        const dataset::ImageRecord& record) {
    const std::uint64_t bytes = Hash(record.encoded);
    const Print* const earlier = PrintWith(known, bytes);
    Print& print = memory.prints[number] =
        earlier != nullptr ? *earlier : PrintOf(MiniatureOf(record), bytes, 0);
    print.labels_hash = LabelsHash(record, pass.dataset.manifest);
  };
  pass.Over(dataset::Split::kTrain, note, count);
  SortAndDistinguish(memory.prints);
  memory.is_uniform = SampleIsUniform(pass, memory);
  return memory;
}

void Inherit(TrainedOn& memory, const TrainedOn& earlier) {
  std::vector<Print> both;
  std::ranges::set_union(memory.prints, earlier.prints, std::back_inserter(both), {},
                         &Print::bytes_hash, &Print::bytes_hash);
  memory.prints = std::move(both);
}

TrainedOn ReadTrainedOn(storage::Storage& storage, const std::string& path) {
  const std::optional<storage::ObjectInfo> file = storage.Stat(path);
  const std::string start = storage.Read({.path = path, .length = sizeof(Header)}).get();
  Header header;
  std::memcpy(&header, start.data(), std::min(start.size(), sizeof(header)));
  TrainedOn memory{.is_uniform = header.is_uniform != 0};
  if (std::ranges::equal(header.magic, kMagic) && file &&
      header.prints == (file->size - start.size()) / sizeof(Print)) {
    memory.prints.resize(header.prints);
    std::span rest = std::as_writable_bytes(std::span(memory.prints));
    storage::BlockReader reader(storage, *file, start.size());
    for (std::string block; !(block = reader.Next()).empty() && block.size() <= rest.size();) {
      std::memcpy(rest.data(), block.data(), block.size());
      rest = rest.subspan(block.size());
    }
    if (Crc32c(BytesOf<Print>(memory.prints)) == header.crc32c) return memory;
  }
  throw Error(ErrorKind::kData,
              "{} is damaged, or from a newer Shardline. Delete it, and it is worked out again "
              "from the run's dataset",
              Printable(path));
}

void WriteTrainedOn(storage::Storage& storage, const std::string& path, const TrainedOn& memory) {
  const std::string_view prints = BytesOf<Print>(memory.prints);
  Header header{{}, memory.prints.size(), memory.is_uniform ? 1U : 0U, Crc32c(prints)};
  std::ranges::copy(kMagic, header.magic.begin());
  const std::unique_ptr<storage::Writer> writer = storage.Replace(path, std::nullopt);
  writer->Append(BytesOf<Header>({&header, 1}));
  writer->Append(prints);
  writer->Publish();
}

Recogniser::Recogniser(const TrainedOn& memory, int threads)
    : memory_(memory), index_(memory.prints, threads) {
  for (const Print& print : memory.prints) ++class_sizes_[print.labels_hash];
}

std::vector<std::uint32_t> Recogniser::OriginalsOf(const Miniature& picture,
                                                   std::uint64_t labels_hash) const {
  std::vector<std::uint32_t> originals;
  bool is_nearly_exact = false;
  for (const Match& match : index_.Find(picture)) {
    // The turn may be just what the labels mean.
    const bool is_telling =
        match.is_turned && memory_.prints[match.print].labels_hash != labels_hash;
    if (is_telling || !IsCopy(match, memory_.is_uniform)) continue;
    originals.push_back(match.print);
    is_nearly_exact |= IsCopy(match, true);
  }
  if (originals.empty()) return {};
  // What resembles a fifth of a class, or two classes, only shows what their images look like.
  constexpr std::size_t kFewestInCrowd = 8;
  // So does what resembles twenty images, unless it is one of them: they may all be its copies.
  const std::uint64_t large_class = is_nearly_exact ? UINT64_MAX : 100;
  const std::uint64_t first = memory_.prints[originals.front()].labels_hash;
  const bool is_crowd = originals.size() >= kFewestInCrowd &&
                        5 * originals.size() >= std::min(class_sizes_.at(first), large_class);
  const auto differs = [&](std::uint32_t i) { return memory_.prints[i].labels_hash != first; };
  if (is_crowd || std::ranges::any_of(originals, differs)) return {};
  return originals;
}

std::vector<std::uint32_t> Recogniser::Seen(const Pass& pass, dataset::Split split) const {
  pass.progress.Begin(fmt::format("Looking for training images in {}", dataset::SplitName(split)),
                      pass.dataset.manifest.splits[split].Records());
  std::mutex mutex;
  std::vector<std::uint32_t> seen;
  pass.Over(split, [&](std::size_t number, const RecordPlace&, const dataset::ImageRecord& record) {
    if (PrintWith(memory_, Hash(record.encoded)) == nullptr &&
        OriginalsOf(MiniatureOf(record), LabelsHash(record, pass.dataset.manifest)).empty()) {
      return;
    }
    const std::scoped_lock lock(mutex);
    seen.push_back(static_cast<std::uint32_t>(number));
  });
  std::ranges::sort(seen);
  return seen;
}

std::vector<std::uint32_t> FirstCopies(const Pass& pass, const TrainedOn& memory) {
  const Recogniser recogniser(memory, pass.threads);
  const std::uint64_t count = pass.dataset.manifest.splits[dataset::Split::kTrain].Records();
  pass.progress.Begin("Looking for copies", count);
  std::mutex mutex;
  DisjointSets sets(count + memory.prints.size());  // The records, and then the prints.
  pass.Over(dataset::Split::kTrain,
            [&](std::size_t number, const RecordPlace&, const dataset::ImageRecord& record) {
              std::vector<std::uint32_t> originals = recogniser.OriginalsOf(
                  MiniatureOf(record), LabelsHash(record, pass.dataset.manifest));
              if (const Print* own = PrintWith(memory, Hash(record.encoded)))
                originals.push_back(own - memory.prints.data());
              const std::scoped_lock lock(mutex);
              for (const std::uint32_t print : originals) sets.Join(number, count + print);
            });
  std::vector<std::uint32_t> firsts(count);
  for (std::uint32_t i = 0; i < count; ++i) firsts[i] = sets.Find(i);
  return firsts;
}

std::unordered_map<std::uint64_t, std::uint64_t> FormerLabels(const TrainedOn& now,
                                                              const TrainedOn& before) {
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> votes;
  std::unordered_map<std::uint64_t, std::uint64_t> voters;
  for (const Print& print : now.prints) {
    const Print* const earlier = PrintWith(before, print.bytes_hash);
    if (earlier == nullptr) continue;
    ++voters[print.labels_hash];
    if (earlier->labels_hash != print.labels_hash)
      ++votes[{print.labels_hash, earlier->labels_hash}];
  }
  std::unordered_map<std::uint64_t, std::uint64_t> former;
  for (const auto& [labels, count] : votes) {
    if (2 * count > voters[labels.first]) former.insert(labels);
  }
  return former;
}

}  // namespace shardline::audit
