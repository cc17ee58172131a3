#include "shardline/pack/writing/reuse.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <unordered_map>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/dataset/describe.h"
#include "shardline/dataset/format/image_record.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/image/prepare/prepare.h"
#include "shardline/pack/plan.h"
#include "shardline/pack/writing/sources_file.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/storage/objects.h"

namespace shardline::pack {
namespace {

// Other reasons come from a listing or from the moment, and may not hold now.
bool LiesInTheBytes(std::string_view reason) {
  using namespace image::reason;
  return std::ranges::count(std::array{kEmpty, kZeros, kHtml, kNotAnImage, kTruncated, kCorrupt,
                                       kTooLarge, kUnsupported},
                            reason) > 0;
}

// Names an option whose earlier value gives other pixels, by trying each in turn.
std::string FlagForOtherPixels(const Options& earlier, const Options& now) {
  const Json before = ContentOptions(earlier);
  for (const auto& item : before.items()) {
    const Json& value = item.value();
    Json alone = {{"source", "/source"}, {"dataset", "/dataset"}};
    alone.update(ContentOptions(now));
    alone[item.key()] = value;
    if (PixelOptions(OptionsFromJson(alone)) == PixelOptions(now)) continue;
    return fmt::format("--{} {}", item.key(),
                       value.is_string() ? value.get<std::string>() : CompactJson(value));
  }
  return "other options";
}

// Empty if its records are what we would make.
std::string WhyUnfit(const dataset::Dataset& earlier, const std::optional<Plan>& earlier_plan,
                     const Plan& plan) {
  if (!earlier_plan) return fmt::format("it has lost its {}", dataset::kPlanFile);
  if (plan.options.keep_metadata && !earlier_plan->options.keep_metadata) {
    return "it was packed without --keep-metadata";
  }
  // Recoding changes only JPEGs without an index, and Converter takes those from the source.
  Options before = earlier_plan->options;
  if (PixelOptions(plan.options).baseline) before.progressive = Progressive::kBaseline;
  if (PixelOptions(before) != PixelOptions(plan.options)) {
    return "it was packed with " + FlagForOtherPixels(before, plan.options);
  }
  if (image::CodecsStillMatch(AsThisRelease(earlier.manifest.build), Build())) return "";
  return fmt::format("another build packed it ({})", Printable(earlier.manifest.build));
}

std::vector<std::string> ChangedIds(const std::vector<std::string>& before,
                                    const std::vector<std::string>& now) {
  std::unordered_map<std::string_view, std::size_t> ids;
  for (std::size_t id = 0; id < now.size(); ++id) ids[now[id]] = id;
  std::vector<std::string> changes;
  for (std::size_t id = 0; id < before.size(); ++id) {
    const auto found = ids.find(before[id]);
    if (found == ids.end()) {
      changes.push_back(fmt::format("{} {} is gone", before[id], id));
    } else if (found->second != id) {
      changes.push_back(fmt::format("{} {} is now {}", before[id], id, found->second));
    }
  }
  return changes;
}

}  // namespace

bool IsNamedJpeg(std::string_view name) {
  const std::string end = AsciiLower(name.substr(name.rfind('.') + 1));
  return end == "jpg" || end == "jpeg";
}

void PlanReuse(storage::Storage& storage, Plan& plan) {
  if (plan.options.reuse.empty()) return;
  const dataset::Dataset earlier = dataset::Open(storage, plan.options.reuse);
  const std::string folder = Printable(earlier.folder);
  const std::string unfit = WhyUnfit(earlier, ReadSavedPlan(storage, earlier.folder), plan);
  plan.reuses = unfit.empty();
  if (!plan.reuses) {
    plan.warnings.push_back(fmt::format("nothing is reused from {}: {}", folder, unfit));
  }
  if (!plan.options.classes_like.empty()) return;
  if (const auto changes = ChangedIds(earlier.manifest.classes, plan.classes); !changes.empty()) {
    plan.warnings.push_back(fmt::format(
        "class ids changed since {}: {}. A model trained on that one does not fit this one; "
        "--classes-like {}/manifest.json keeps ids fixed",
        folder, dataset::ListNames(changes), folder));
  }
}

bool MayBeRuined(const dataset::ImageRecord& record, std::string_view conversion) {
  if (conversion.empty() || (conversion == "resized" && IsNamedJpeg(record.filename))) return false;
  // The record does not show what a TIFF has lost: bands, or all beside a value for missing data.
  const std::string name = AsciiLower(record.filename);
  if (conversion == "tiff" || name.ends_with(".tif") || name.ends_with(".tiff")) return true;

  // Nearly flat, with room for stuck pixels and for the noise of JPEG.
  constexpr image::Size kGlimpse = {32, 32};
  constexpr std::size_t kOutliers = 32;
  constexpr int kMostLevels = 24;
  std::vector<std::uint8_t> rgb(3 * image::Area(kGlimpse));
  try {
    dataset::DecodeWhole(record, kGlimpse, rgb);
  } catch (const image::BadImage&) {
    return true;
  }
  std::vector<std::uint8_t> greens;
  for (std::size_t i = 1; i < rgb.size(); i += 3) greens.push_back(rgb[i]);
  std::ranges::sort(greens);
  return greens[greens.size() - 1 - kOutliers] - greens[kOutliers] <= kMostLevels;
}

struct EarlierDataset::Shard {
  std::once_flag loaded;
  std::string records_file;
  std::string records_version;
  std::set<std::string> conversions;
  std::vector<Rejection> rejections;
  std::vector<std::pair<std::uint64_t, EarlierInput>> inputs;  // Sorted by InputKey.
};

EarlierDataset::EarlierDataset(storage::Storage& storage, const Plan& plan)
    : storage_(storage),
      plan_(plan),
      dataset_(dataset::Open(storage, plan.options.reuse)),
      earlier_plan_(ReadSavedPlan(storage, dataset_.folder).value_or(Plan())) {
  // It may have been replaced since the plan was made.
  if (!WhyUnfit(dataset_, earlier_plan_, plan).empty()) return;
  for (const dataset::Split split : dataset::kSplits) {
    shards_[split] = std::vector<Shard>(earlier_plan_.shards[split]);
  }
}

EarlierDataset::~EarlierDataset() = default;

std::optional<EarlierInput> EarlierDataset::Find(const source::Entry& entry) {
  const std::uint64_t place = PlaceHash(entry, earlier_plan_.options);
  const std::uint64_t key = InputKey(entry.name, entry.size, entry.version,
                                     source::OriginOf(entry.split, plan_.options.source));
  // An image has most likely stayed in its split.
  std::array splits = dataset::kSplits;
  std::ranges::rotate(splits, std::ranges::find(splits, Assign(entry, plan_).split));
  for (const dataset::Split split : splits) {
    const auto count = static_cast<std::uint32_t>(shards_[split].size());
    if (count == 0) continue;
    const dataset::ShardId id{split, static_cast<std::uint32_t>(ScaleHash(place, count)), count};
    Shard& shard = shards_[split][id.index];
    std::call_once(shard.loaded, [&] { Load(id, shard); });
    const auto found = std::ranges::lower_bound(shard.inputs, key, {},
                                                [](const auto& pair) { return pair.first; });
    if (found != shard.inputs.end() && found->first == key) return found->second;
  }
  return std::nullopt;
}

void EarlierDataset::RequireUnchanged() const {
  dataset::Reader(storage_, dataset_).RequireUnchanged();
}

void EarlierDataset::Load(const dataset::ShardId& id, Shard& shard) const {
  try {
    const dataset::Reader reader(storage_, dataset_);
    Receipt receipt;
    std::string sources;
    reader.Pinned([&] {
      receipt = ParseReceipt(reader.Start(id.ReceiptFile()).get(), id);
      sources = reader.Start(id.SourcesFile()).get();
    });
    dataset::Offsets offsets;
    if (receipt.shard.records > 0) {
      offsets = reader.ReadIndex(receipt.shard);
      shard.records_version = reader.Stat(id.RecordsFile()).version;
    }
    shard.records_file = dataset_.PathOf(id.RecordsFile());
    shard.rejections = std::move(receipt.rejections);

    std::size_t records = 0;
    std::size_t rejections = 0;
    ReadSourcesLines(sources, id.SourcesFile(), [&](const InputLine& input) {
      EarlierInput before;
      if (!input.rejected && ++records < offsets.size()) {
        before = {&shard.records_file, offsets[records - 1],
                  static_cast<std::uint32_t>(offsets[records] - offsets[records - 1]),
                  &*shard.conversions.insert(input.reason).first};
        before.records_version = &shard.records_version;
        before.screened = receipt.screened;
      } else if (input.rejected && rejections++ < shard.rejections.size()) {
        before.rejection = &shard.rejections[rejections - 1];
        // Floating-point samples without a range had this reason.
        const bool is_outdated = !receipt.screened && input.reason == image::reason::kUnsupported;
        if (before.rejection->name != input.name || !LiesInTheBytes(input.reason) || is_outdated ||
            MayBeReadNow(*before.rejection, receipt.build)) {
          return;
        }
      } else {
        return;
      }
      shard.inputs.emplace_back(InputKey(input.name, input.size, input.version, input.origin),
                                before);
    });
  } catch (const Error& error) {
    // What the earlier dataset has lost comes from the source.
    if (error.kind() != ErrorKind::kData && error.kind() != ErrorKind::kNotFound) throw;
    shard.inputs.clear();
  }
  std::ranges::sort(shard.inputs, {}, [](const auto& pair) { return pair.first; });
}

}  // namespace shardline::pack
