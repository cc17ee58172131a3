#include "shardline/pack/committing/receipt.h"

#include <cstring>

#include "shardline/base/json/json.h"
#include "shardline/base/version.h"
#include "shardline/dataset/describe.h"
#include "shardline/image/prepare/prepare.h"

namespace shardline::pack {
namespace {

constexpr std::string_view kProduct = "shardline ";

Json RejectionToJson(const Rejection& rejection) {
  return {{"path", EscapeBytes(rejection.name)},
          {"reason", rejection.reason},
          {"detail", rejection.detail}};
}

Json LossesToJson(const image::Losses& losses) {
  return {{"ruined", losses.ruined},    {"faint", losses.faint}, {"blank", losses.blank},
          {"thinned", losses.thinned},  {"dark", losses.dark},   {"bands", losses.bands},
          {"wide", losses.wide},        {"low", losses.low},     {"high", losses.high},
          {"capacity", losses.capacity}};
}

image::Losses LossesFromJson(const Json& json) {
  const image::Losses none;
  return {.ruined = json.value("ruined", none.ruined),
          .faint = json.at("faint"),
          .blank = json.at("blank"),
          .thinned = json.at("thinned"),
          .dark = json.at("dark"),
          .bands = json.at("bands"),
          .wide = json.value("wide", none.wide),
          .low = json.at("low"),
          .high = json.at("high"),
          .capacity = json.value("capacity", none.capacity)};
}

}  // namespace

std::string FormatRejection(const Rejection& rejection) {
  return CompactJson(RejectionToJson(rejection)) + "\n";
}

std::string Build() { return fmt::format("{}{}, {}", kProduct, Version(), image::CodecVersions()); }

std::string AsThisRelease(const std::string& build) {
  // A release that stores other pictures than the one before must raise this to its own version.
  constexpr const char* kOldestAlike = "0.1.0";
  const std::string_view product = SplitText(build, ',').front();
  if (!product.starts_with(kProduct)) return build;
  const std::string release(product.substr(kProduct.size()));
  const std::string ours(Version());
  const bool is_alike = strverscmp(release.c_str(), kOldestAlike) >= 0 &&
                        strverscmp(release.c_str(), ours.c_str()) <= 0;
  return is_alike ? fmt::format("{}{}{}", kProduct, ours, build.substr(product.size())) : build;
}

bool MayBeReadNow(const Rejection& rejection, const std::string& build) {
  const bool is_for_format = rejection.reason == image::reason::kUnsupported ||
                             rejection.reason == image::reason::kNotAnImage;
  return is_for_format && AsThisRelease(build) != build;
}

std::string FormatReceipt(const Receipt& receipt) {
  Json rejections = Json::array();
  for (const Rejection& each : receipt.rejections) {
    rejections.push_back(RejectionToJson(each));
    if (each.losses.ruined > 0) rejections.back()["losses"] = LossesToJson(each.losses);
  }
  Json json = {{"fingerprint", receipt.fingerprint},
               {"build", receipt.build},
               {"records", receipt.shard.records},
               {"size", receipt.shard.size},
               {"crc32c", receipt.shard.crc32c},
               {"index_crc32c", receipt.shard.index_crc32c},
               {"class_counts", receipt.class_counts},
               {"converted", receipt.converted},
               {"total_width", receipt.total_width},
               {"total_height", receipt.total_height},
               {"rejections", rejections},
               {"reused", receipt.reused},
               {"screened", receipt.screened},
               {"labels", receipt.labels}};
  if (receipt.sources_crc32c) json["sources_crc32c"] = *receipt.sources_crc32c;
  if (receipt.version) json["version"] = *receipt.version;
  if (receipt.unindexed > 0) json["unindexed"] = receipt.unindexed;
  if (receipt.losses != image::Losses()) json["losses"] = LossesToJson(receipt.losses);
  return CompactJson(json) + "\n";
}

Receipt ParseReceipt(std::string_view text, const dataset::ShardId& shard) {
  return ReadJson(text, shard.ReceiptFile(), [&](const Json& json) {
    Receipt receipt{.fingerprint = json.at("fingerprint"),
                    .build = json.at("build"),
                    .shard = {shard, json.at("records"), json.at("size"), json.at("crc32c"),
                              json.at("index_crc32c")},
                    .class_counts = json.at("class_counts"),
                    .converted = json.at("converted"),
                    .total_width = json.at("total_width"),
                    .total_height = json.at("total_height"),
                    .reused = json.value("reused", std::uint64_t{0}),
                    .unindexed = json.value("unindexed", std::uint64_t{0}),
                    .screened = json.value("screened", false)};
    if (json.contains("sources_crc32c")) {
      receipt.sources_crc32c = json.at("sources_crc32c").get<std::uint32_t>();
    }
    if (json.contains("losses")) receipt.losses = LossesFromJson(json.at("losses"));
    if (json.contains("version")) receipt.version = json.at("version").get<std::string>();
    for (const Json& each : json.at("rejections")) {
      receipt.rejections.push_back(
          {NameFromJson(each.at("path")), each.at("reason"), each.at("detail")});
      if (each.contains("losses")) {
        receipt.rejections.back().losses = LossesFromJson(each.at("losses"));
      }
    }
    return receipt;
  });
}

void RejectionLimit::Count(const Rejection& rejection) {
  constexpr std::uint64_t kExamples = 5;
  ++tally_[rejection.reason];
  const std::uint64_t count = dataset::Total(tally_);
  if (count <= kExamples) {
    examples_ += fmt::format("\n  {}: {}", Printable(rejection.name), Printable(rejection.detail));
  }
  if (rejection.losses.ruined > 0) {
    image::Losses losses = rejection.losses;
    losses.dim = 0;  // That is judged on all pictures together, before any is packed.
    harm_.Add(losses, rejection.name, rejection.detail);
    if (harm_.IsTooMuch(plan_)) throw harm_.Stop(plan_);
  }
  if (!plan_.IsTooManyToReject(count)) return;
  throw Error(ErrorKind::kData,
              "stopped after rejecting {} of {}, which is over --max-rejected {:g}%. Raise that to "
              "go on without them, or mend the files and pack with --overwrite.{}",
              FormatCount(count), Counted(plan_.Inputs(), "image"),
              plan_.options.max_rejected * 100, Details())
      .With({Giving("max_rejected", "100%",
                    "a dataset of the good files, keeping the shards written")});
}

void RejectionLimit::Notice(const image::Losses& losses) {
  harm_.Add(
      {.wide = losses.wide, .low = losses.low, .high = losses.high, .capacity = losses.capacity});
}

std::string RejectionLimit::Details() const {
  return fmt::format("\nRejected: {}. For example:{}", dataset::ListTally(tally_), examples_);
}

}  // namespace shardline::pack
