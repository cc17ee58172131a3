#include "shardline/pack/planning/summary.h"

#include <algorithm>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/pack/plan.h"
#include "shardline/source/listing/entry_codec.h"
#include "shardline/source/listing/wire.h"
#include "shardline/source/selection/exclusions.h"

namespace shardline::pack {
namespace {

// Leaves out the path, so a source may be moved or mounted elsewhere between runs.
std::uint64_t EntryFingerprint(const source::Entry& entry) {
  std::uint64_t hash = Hash(entry.name, entry.size);
  hash = Hash(entry.version, hash);
  hash = Hash(entry.split ? dataset::SplitName(*entry.split) : "", hash);
  hash = Hash(entry.reason, Hash(entry.group, hash));
  for (const std::string& label : entry.labels) hash = Hash(label, hash);
  return entry.columns.empty() ? hash : Hash(entry.columns, hash);
}

void PinGroup(Summary& summary, const std::string& group, dataset::Split split) {
  const dataset::Split earlier = summary.group_splits.emplace(group, split).first->second;
  if (earlier == split) return;
  throw Error(ErrorKind::kData,
              "the source puts the group '{}' in both {} and {}. Move its images into one split, "
              "or give --group-by none",
              Printable(group), dataset::SplitName(std::min(earlier, split)),
              dataset::SplitName(std::max(earlier, split)));
}

void NumberClass(Summary& summary, const std::string& name, std::int64_t number) {
  std::int64_t& least = summary.class_numbers.emplace(name, number).first->second;
  least = std::min(least, number);
}

void KeepLeast(std::string& least, const std::string& name) {
  if (!name.empty() && (least.empty() || name < least)) least = name;
}

void NoteCorrections(Summary& summary, const source::Entry& entry, const Options& options) {
  const bool excluded = entry.reason == source::kExcludedReason;
  const bool relabelled = entry.relabelled && entry.kind == source::EntryKind::kImage;
  if (!excluded && !entry.relabelled) return;
  for (const auto& key : source::KeysOf(entry, options.source)) {
    summary.corrected.insert(HashOfKey(key));
  }
  if (excluded && entry.relabelled) KeepLeast(summary.first_contested, entry.name);
  for (const std::string& label : entry.lost_labels) ++summary.old_labels[label];
  for (const std::string& label : entry.labels) {
    ++(relabelled ? summary.new_labels : summary.old_labels)[label];
  }
}

void AddCandidate(Summary& summary, const source::Entry& entry, std::uint64_t rank, bool in_train) {
  for (const std::string& label : entry.labels) {
    Candidates& ours = summary.candidates[label];
    Candidates one{.in_train = in_train ? 1U : 0U};
    if (ours.Wants(rank)) {
      source::Entry light = entry;
      if (!light.content.empty()) light.path = light.content = "";
      one.best.emplace_back(rank, source::EncodeEntry(light));
    }
    ours.Merge(one);
  }
}

}  // namespace

bool Candidates::Wants(std::uint64_t rank) const {
  return in_train <= kMost && (best.size() < kMost || rank >= best.back().first);
}

void Candidates::Merge(const Candidates& other) {
  in_train += other.in_train;
  if (in_train > kMost) {
    best.clear();
  } else if (!other.best.empty()) {
    best.insert(best.end(), other.best.begin(), other.best.end());
    std::ranges::sort(best, std::greater());
    best.resize(std::min(best.size(), kMost));
  }
}

std::uint64_t HashOfKey(const source::ImageKey& key) {
  return Hash(key.first, key.second ? Hash(*key.second) : 0);
}

void Summary::Add(const source::Entry& entry, const Options& options) {
  if (entry.kind != source::EntryKind::kIgnored) fingerprint += EntryFingerprint(entry);
  if (source::OriginOf(entry.split, options.source).empty()) sample.Add(entry);
  NoteCorrections(*this, entry, options);
  if (entry.kind != source::EntryKind::kImage) {
    ++(entry.kind == source::EntryKind::kIgnored ? ignored : rejected)[entry.reason];
    KeepLeast(first_unusable, entry.name);
    if (entry.reason == image::reason::kUnsupported)
      KeepLeast(first_unread, entry.name + ": " + entry.detail);
    if (entry.kind == source::EntryKind::kRejected) {
      for (const std::string& label : entry.lost_labels) {
        ++lost_classes[label];
        if (entry.reason == image::reason::kUnsupported) ++unread_classes[label];
      }
    }
    if (options.stratify && entry.reason == source::kExcludedReason &&
        !NamedSplit(entry, options)) {
      excluded_strata[Stratum(entry)].push_back(SplitHash(entry, options));
    }
    return;
  }
  for (const std::string& label : entry.labels) ++classes[label];
  for (const auto& [name, number] : entry.class_numbers) NumberClass(*this, name, number);
  pictures.Add(entry);
  multi_label |= entry.labels.size() != 1;

  const Volume image{1, entry.size};
  if (const auto named = NamedSplit(entry, options)) {
    splits[*named].Add(image);
    if (!entry.group.empty()) PinGroup(*this, entry.group, *named);
    if (named == dataset::Split::kTrain) AddCandidate(*this, entry, UINT64_MAX, true);
    return;
  }
  dealt_alone += GroupOf(entry, options).empty() ? 1 : 0;
  in_group_column |= !entry.group.empty() && !AsksForGroups(options);
  const std::uint64_t hash = SplitHash(entry, options);
  if (options.stratify) {
    stratified.Add(image);
    strata[Stratum(entry)].push_back(hash);
    AddCandidate(*this, entry, hash, false);
  } else {
    const dataset::Split split = SplitByShares(hash, options);
    splits[split].Add(image);
    AddCandidate(*this, entry, hash, split == dataset::Split::kTrain);
  }
}

void Summary::Merge(const Summary& other) {
  fingerprint += other.fingerprint;
  for (const auto split : dataset::kSplits) splits[split].Add(other.splits[split]);
  dataset::AddTally(classes, other.classes);
  multi_label |= other.multi_label;
  dealt_alone += other.dealt_alone;
  in_group_column |= other.in_group_column;
  dataset::AddTally(rejected, other.rejected);
  dataset::AddTally(ignored, other.ignored);
  KeepLeast(first_unusable, other.first_unusable);
  KeepLeast(first_unread, other.first_unread);
  sample.Merge(other.sample);
  pictures.Merge(other.pictures);
  dataset::AddTally(lost_classes, other.lost_classes);
  dataset::AddTally(unread_classes, other.unread_classes);
  for (const auto& [name, theirs] : other.candidates) candidates[name].Merge(theirs);
  corrected.insert(other.corrected.begin(), other.corrected.end());
  KeepLeast(first_contested, other.first_contested);
  dataset::AddTally(old_labels, other.old_labels);
  dataset::AddTally(new_labels, other.new_labels);
  stratified.Add(other.stratified);
  for (const auto member : {&Summary::strata, &Summary::excluded_strata}) {
    for (const auto& [stratum, hashes] : other.*member) {
      std::vector<std::uint64_t>& ours = (this->*member)[stratum];
      ours.insert(ours.end(), hashes.begin(), hashes.end());
    }
  }
  for (const auto& [name, number] : other.class_numbers) NumberClass(*this, name, number);
  for (const auto& [group, split] : other.group_splits) PinGroup(*this, group, split);
}

Volume Summary::Images() const {
  Volume total = stratified;
  for (const Volume& split : splits.values) total.Add(split);
  return total;
}

std::string EncodeSummary(const Summary& summary) { return CompactJson(source::ToWire(summary)); }

Summary DecodeSummary(std::string_view bytes) {
  return ReadJson(bytes, "a listing's summary", source::FromWire<Summary>);
}
}  // namespace shardline::pack
