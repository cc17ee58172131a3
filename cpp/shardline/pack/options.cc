#include "shardline/pack/options.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "shardline/base/json.h"
#include "shardline/base/spelling.h"
#include "shardline/base/text.h"
#include "shardline/dataset/image_record.h"
#include "shardline/dataset/layout.h"
#include "shardline/storage/path.h"

namespace shardline::pack {
namespace {

constexpr std::uint64_t kLongestJpegSide = 65'500;
constexpr std::uint64_t kMostThreads = 1024;

std::string TextOf(const Json& value) {
  return value.is_string() ? value.get<std::string>() : CompactJson(value);
}

Error BadOption(std::string key, const Json& value, std::string_view expected) {
  std::ranges::replace(key, '_', '-');
  return {ErrorKind::kUsage, "--{} {}: expected {}", key, Printable(TextOf(value)), expected};
}

std::uint64_t WholeNumber(const std::string& key, const Json& value, std::uint64_t low,
                          std::uint64_t high, std::string_view otherwise = "") {
  const auto number = ParseUnsigned(TrimSpace(TextOf(value)));
  if (number && *number >= low && *number <= high) return *number;
  throw BadOption(key, value, fmt::format("a whole number from {} to {}{}", low, high, otherwise));
}

bool Switch(const std::string& key, const Json& value) {
  if (!value.is_boolean()) throw BadOption(key, value, "true or false");
  return value.get<bool>();
}

// 0.05 or 5%.
std::optional<double> ParseShare(std::string_view text) {
  text = TrimSpace(text);
  const bool percent = text.ends_with('%');
  const auto number = ParseDouble(TrimSpace(text.substr(0, text.size() - (percent ? 1 : 0))));
  if (!number || *number < 0 || *number > (percent ? 100 : 1)) return std::nullopt;
  return percent ? *number / 100 : *number;
}

Shares ParseShares(const Json& value) {
  std::string text = TextOf(value);
  if (value.is_object()) {
    text.clear();
    for (const auto& item : value.items()) text += item.key() + "=" + TextOf(item.value()) + ",";
  }
  Shares shares;
  dataset::PerSplit<bool> given;
  for (const std::string_view part : SplitText(text, ',')) {
    if (TrimSpace(part).empty()) continue;
    const auto sides = SplitText(part, '=');
    const std::string name = AsciiLower(TrimSpace(sides.front()));
    const auto split = dataset::FindSplit(name == "val" || name == "valid" ? "validation" : name);
    const auto share = sides.size() == 2 ? ParseShare(sides.back()) : std::nullopt;
    if (!split || !share || std::exchange(given[*split], true)) {
      const std::string hint = split ? "" : DidYouMean({"train", "validation", "test"}, name);
      throw BadOption("split", value, "shares such as train=0.8,validation=0.1,test=0.1" + hint);
    }
    shares[*split] = *share;
  }
  const auto& [train, validation, test] = shares.values;
  if (const double sum = train + validation + test; std::abs(sum - 1) > 1e-6) {
    throw BadOption("split", value, fmt::format("shares that add up to 1, not {:g}", sum));
  }
  if (train == 0) throw BadOption("split", value, "a share for train");
  return shares;
}

image::Format ParseFormat(const Json& value) {
  const std::string name = AsciiLower(TextOf(value));
  if (name == "png") return image::Format::kPng;
  if (name == "jpeg" || name == "jpg") return image::Format::kJpeg;
  throw BadOption("format", value, "jpeg or png");
}

std::string PathOption(const Json& value) {
  return storage::Canonical(UnescapeBytes(TextOf(value)));
}

// Whether the key is one of pack's own.
bool ReadOption(const std::string& key, const Json& value, Options& options) {
  if (key == "dataset") {
    options.dataset = PathOption(value);
  } else if (key == "classes") {
    options.classes = PathOption(value);
  } else if (key == "reuse") {
    options.reuse = PathOption(value);
  } else if (key == "split") {
    options.split = ParseShares(value);
  } else if (key == "stratify") {
    options.stratify = Switch(key, value);
  } else if (key == "resize") {
    options.resize =
        value == "keep" ? 0 : WholeNumber(key, value, 1, kLongestJpegSide, ", or keep");
  } else if (key == "format") {
    options.format = ParseFormat(value);
  } else if (key == "quality") {
    options.quality = static_cast<int>(WholeNumber(key, value, 1, 100));
  } else if (key == "shards") {
    options.shards = WholeNumber(key, value, 1, dataset::kMaxShards);
  } else if (key == "seed") {
    options.seed = WholeNumber(key, value, 0, std::numeric_limits<std::uint64_t>::max());
  } else if (key == "max_rejected") {
    const auto share = ParseShare(TextOf(value));
    if (!share) throw BadOption(key, value, "a share such as 5% or 0.05");
    options.max_rejected = *share;
  } else if (key == "threads") {
    options.threads = static_cast<int>(WholeNumber(key, value, 0, kMostThreads));
  } else if (key == "overwrite") {
    options.overwrite = Switch(key, value);
  } else if (key == "dry_run") {
    options.dry_run = Switch(key, value);
  } else {
    return false;
  }
  return true;
}

void CheckTogether(const Options& options) {
  if (options.source.source.empty() || options.dataset.empty()) {
    throw Error(ErrorKind::kUsage, "pack needs a source and a dataset folder");
  }
  if (storage::AsFolder(options.source.source).starts_with(storage::AsFolder(options.dataset))) {
    throw Error(ErrorKind::kUsage, "{} holds the source. Give the dataset a folder of its own",
                Printable(options.dataset));
  }
  if (options.reuse == options.dataset) {
    throw Error(ErrorKind::kUsage, "--reuse reads {} and leaves it as it is. Pack to a new folder",
                Printable(options.reuse));
  }
  if (options.stratify && !(options.source.group_by + options.source.group_by_path).empty()) {
    throw Error(ErrorKind::kUsage,
                "--stratify cannot give exact shares per class while groups are kept whole. "
                "Use either it or --group-by");
  }
}

}  // namespace

Options OptionsFromJson(const Json& json) {
  Options options;
  const Json source_keys = source::OptionsToJson({});
  Json source = Json::object();
  for (const auto& item : json.items()) {
    if (item.value().is_null() || ReadOption(item.key(), item.value(), options)) continue;
    if (!source_keys.contains(item.key())) {
      const Json known = OptionsToJson({});
      std::vector<std::string> keys;
      for (const auto& option : known.items()) keys.push_back(option.key());
      throw Error(ErrorKind::kUsage, "pack has no option '{}'{}", Printable(item.key()),
                  DidYouMean(keys, item.key()));
    }
    source[item.key()] = item.value();
  }
  try {
    options.source = source::OptionsFromJson(source);
  } catch (const Json::exception& error) {
    throw Error(ErrorKind::kUsage, "an option has the wrong type: {}", error.what());
  }
  CheckTogether(options);
  return options;
}

Json Recipe(const Options& options) {
  Json split;
  if (options.split) {
    for (const auto name : dataset::kSplits) {
      split[std::string(dataset::SplitName(name))] = (*options.split)[name];
    }
  }
  return {{"split", split},
          {"stratify", options.stratify},
          {"resize", options.resize.value_or(0) > 0 ? Json(*options.resize) : Json("keep")},
          {"format", dataset::FormatName(options.format)},
          {"quality", options.quality},
          {"shards", options.shards > 0 ? Json(options.shards) : Json()},
          {"seed", options.seed}};
}

Json OptionsToJson(const Options& options) {
  Json json = source::OptionsToJson(options.source);
  json.update(Recipe(options));
  json.update({{"dataset", EscapeBytes(options.dataset)},
               {"classes", options.classes.empty() ? Json() : Json(EscapeBytes(options.classes))},
               {"reuse", options.reuse.empty() ? Json() : Json(EscapeBytes(options.reuse))},
               {"max_rejected", options.max_rejected},
               {"threads", options.threads},
               {"overwrite", options.overwrite},
               {"dry_run", options.dry_run}});
  if (!options.resize) json["resize"] = nullptr;
  return json;
}

}  // namespace shardline::pack
