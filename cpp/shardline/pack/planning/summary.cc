#include "shardline/pack/planning/summary.h"

#include <algorithm>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/pack/planning/hashing.h"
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
              "the source puts the group '{}' in both {} and {}. Move its images into one split",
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

}  // namespace

void Summary::Add(const source::Entry& entry, const Options& options) {
  if (entry.kind != source::EntryKind::kIgnored) fingerprint += EntryFingerprint(entry);
  if (source::OriginOf(entry.split, options.source).empty()) sample.Add(entry);
  if (entry.kind != source::EntryKind::kImage) {
    ++(entry.kind == source::EntryKind::kIgnored ? ignored : rejected)[entry.reason];
    KeepLeast(first_unusable, entry.name);
    if (entry.reason == image::reason::kUnsupported)
      KeepLeast(first_unread, entry.name + ": " + entry.detail);
    if (entry.kind == source::EntryKind::kRejected) {
      for (const std::string& label : entry.lost_labels) ++lost_classes[label];
    }
    if (options.stratify && entry.reason == source::kExcludedReason &&
        !NamedSplit(entry, options)) {
      excluded_strata[Stratum(entry)].push_back(SplitHash(entry, options));
    }
    return;
  }
  for (const std::string& label : entry.labels) ++classes[label];
  if (entry.relabelled) {
    ++relabelled;
    for (const std::string& label : entry.labels) ++new_labels[label];
  }
  for (const auto& [name, number] : entry.class_numbers) NumberClass(*this, name, number);
  pictures.Add(entry);
  multi_label |= entry.labels.size() != 1;

  const Volume image{1, entry.size};
  if (const auto named = NamedSplit(entry, options)) {
    splits[*named].Add(image);
    if (!entry.group.empty()) PinGroup(*this, entry.group, *named);
  } else if (options.stratify) {
    stratified.Add(image);
    strata[Stratum(entry)].push_back(SplitHash(entry, options));
  } else {
    splits[SplitByShares(SplitHash(entry, options), options)].Add(image);
  }
}

void Summary::Merge(const Summary& other) {
  fingerprint += other.fingerprint;
  for (const auto split : dataset::kSplits) splits[split].Add(other.splits[split]);
  dataset::AddTally(classes, other.classes);
  multi_label |= other.multi_label;
  dataset::AddTally(rejected, other.rejected);
  dataset::AddTally(ignored, other.ignored);
  KeepLeast(first_unusable, other.first_unusable);
  KeepLeast(first_unread, other.first_unread);
  sample.Merge(other.sample);
  pictures.Merge(other.pictures);
  dataset::AddTally(lost_classes, other.lost_classes);
  relabelled += other.relabelled;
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

std::string EncodeSummary(const Summary& summary) {
  Json volumes = Json::array();
  for (const Volume& split : summary.splits.values) volumes.push_back({split.images, split.bytes});
  volumes.push_back({summary.stratified.images, summary.stratified.bytes});
  return CompactJson({{"fingerprint", summary.fingerprint},
                      {"volumes", volumes},
                      {"classes", NamedValuesToJson(summary.classes)},
                      {"multi_label", summary.multi_label},
                      {"rejected", summary.rejected},
                      {"ignored", summary.ignored},
                      {"first_unusable", EscapeBytes(summary.first_unusable)},
                      {"strata", NamedValuesToJson(summary.strata)},
                      {"excluded_strata", NamedValuesToJson(summary.excluded_strata)},
                      {"class_numbers", NamedValuesToJson(summary.class_numbers)},
                      {"group_splits", NamedValuesToJson(summary.group_splits)},
                      {"sample", summary.sample.ToJson()},
                      {"pictures", summary.pictures.ToJson()},
                      {"lost_classes", NamedValuesToJson(summary.lost_classes)},
                      {"first_unread", EscapeBytes(summary.first_unread)},
                      {"relabelled", summary.relabelled},
                      {"new_labels", NamedValuesToJson(summary.new_labels)}});
}

Summary DecodeSummary(std::string_view bytes) {
  return ReadJson(bytes, "a listing's summary", [](const Json& json) {
    const auto volume = [&](std::size_t i) {
      const Json& pair = json.at("volumes").at(i);
      return Volume{pair.at(0), pair.at(1)};
    };
    return Summary{.fingerprint = json.at("fingerprint"),
                   .splits = {{volume(0), volume(1), volume(2)}},
                   .classes = NamedValuesFromJson<std::uint64_t>(json.at("classes")),
                   .multi_label = json.at("multi_label"),
                   .rejected = json.at("rejected"),
                   .ignored = json.at("ignored"),
                   .first_unusable = UnescapeBytes(json.at("first_unusable").get<std::string>()),
                   .stratified = volume(3),
                   .strata = NamedValuesFromJson<std::vector<std::uint64_t>>(json.at("strata")),
                   .excluded_strata =
                       NamedValuesFromJson<std::vector<std::uint64_t>>(json.at("excluded_strata")),
                   .class_numbers = NamedValuesFromJson<std::int64_t>(json.at("class_numbers")),
                   .group_splits = NamedValuesFromJson<dataset::Split>(json.at("group_splits")),
                   .sample = source::Sample::FromJson(json.at("sample")),
                   .lost_classes = NamedValuesFromJson<std::uint64_t>(json.at("lost_classes")),
                   .first_unread = UnescapeBytes(json.at("first_unread").get<std::string>()),
                   .relabelled = json.at("relabelled"),
                   .new_labels = NamedValuesFromJson<std::uint64_t>(json.at("new_labels")),
                   .pictures = PictureSample::FromJson(json.at("pictures"))};
  });
}

}  // namespace shardline::pack
