#include "shardline/pack/options.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>

#include "shardline/base/text/spelling.h"
#include "shardline/dataset/format/layout.h"
#include "shardline/options/option_list.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

using options::BadValue;
using options::OptionList;
using options::ValueType;
using options::WholeNumber;

Shares ParseShares(const std::string& text) {
  Shares shares;
  dataset::PerSplit<bool> given;
  for (const std::string_view part : SplitText(text, ',')) {
    if (TrimSpace(part).empty()) continue;
    const auto sides = SplitText(part, '=');
    const std::string name = AsciiLower(TrimSpace(sides.front()));
    const auto split = dataset::FindSplit(name == "val" || name == "valid" ? "validation" : name);
    const auto share = sides.size() == 2 ? options::ParseShare(sides.back()) : std::nullopt;
    if (!split || !share || std::exchange(given[*split], true)) {
      const std::string hint = split ? "" : DidYouMean({"train", "validation", "test"}, name);
      throw BadValue("shares such as train=0.8,validation=0.1,test=0.1" + hint);
    }
    shares[*split] = *share;
  }
  const auto& [train, validation, test] = shares.values;
  if (const double sum = train + validation + test; std::abs(sum - 1) > 1e-6) {
    throw BadValue(fmt::format("shares that add up to 1, not {:g}", sum));
  }
  if (train == 0) throw BadValue("a share for train");
  return shares;
}

Json SharesToJson(const std::optional<Shares>& shares) {
  Json json;
  for (const auto split : dataset::kSplits) {
    if (shares) json[std::string(dataset::SplitName(split))] = (*shares)[split];
  }
  return json;
}

int ParseResize(const std::string& text) {
  constexpr int kLongestJpegSide = 65'500;
  try {
    return text == "keep" ? 0 : static_cast<int>(WholeNumber(1, kLongestJpegSide).parse(text));
  } catch (const BadValue& wrong) {
    throw BadValue(fmt::format("{}, or keep", wrong.what()));
  }
}

// For an enumeration of two. No choice is stored as the first.
template <typename Enum, typename Field>
options::Option& AddEither(OptionList& list, std::string_view key, Field& field,
                           const std::vector<std::string>& names, std::string_view help) {
  const auto parse = [names](const std::string& text) {
    const std::string name = AsciiLower(text) == "jpg" ? "jpeg" : AsciiLower(text);
    if (name == names[0] || name == names[1]) return name == names[0] ? Enum{0} : Enum{1};
    throw BadValue(fmt::format("{} or {}", names[0], names[1]));
  };
  const ValueType<std::string> choice = options::Choice(names);
  return list.Add(key, field, ValueType<Enum>{choice.placeholder, choice.python_type, parse}, help)
      .StoredAs([&field, names] { return Json(names[field == Enum{1} ? 1 : 0]); });
}

double ParseRejectedShare(const std::string& text) {
  if (const auto share = options::ParseShare(text)) return *share;
  throw BadValue("a share such as 5% or 0.05");
}

OptionList ListWithPaths(Options& options) {
  OptionList list;
  list.Add("source", options.source.source, options::Path(""), "").Positional("SOURCE");
  list.Add("dataset", options.dataset, options::Path(""), "").Positional("DATASET");
  Declare(list, options);
  return list;
}

std::vector<double> NumbersIn(const std::string& text, const std::string& expected) {
  std::vector<double> numbers;
  for (const std::string_view part : SplitText(text, ',')) {
    const std::optional<double> number = ParseDouble(TrimSpace(part));
    if (!number) throw options::BadValue(expected);
    numbers.push_back(*number);
  }
  return numbers;
}

bool AreWhole(const std::vector<double>& numbers, double low, double high) {
  return std::ranges::all_of(numbers,
                             [&](double n) { return n >= low && n <= high && n == std::floor(n); });
}

image::SampleRange ParseRange(const std::string& text) {
  const std::string expected = "a low and a higher number, such as 0,4095";
  const std::vector<double> ends = NumbersIn(text, expected);
  if (ends.size() != 2 || ends[0] >= ends[1]) throw options::BadValue(expected);
  return {ends[0], ends[1]};
}

std::vector<int> ParseBands(const std::string& text) {
  const std::string expected = "one band or three, counted from 1, such as 4,3,2";
  const std::vector<double> bands = NumbersIn(text, expected);
  if ((bands.size() != 1 && bands.size() != 3) || !AreWhole(bands, 1, 1024))
    throw options::BadValue(expected);
  return {bands.begin(), bands.end()};
}

image::Colour ParseColour(const std::string& text) {
  const std::string expected = "white, black, grey, or a colour such as '#336699' or 51,102,153";
  const std::map<std::string, std::string> names = {
      {"white", "ffffff"}, {"black", "000000"}, {"grey", "808080"}, {"gray", "808080"}};
  std::string hex = AsciiLower(TrimSpace(text));
  if (names.contains(hex)) hex = names.at(hex);
  if (hex.starts_with('#')) hex.erase(0, 1);
  if (hex.size() == 3) hex = {hex[0], hex[0], hex[1], hex[1], hex[2], hex[2]};
  std::vector<double> parts;
  if (unsigned rgb = 0;
      hex.size() == 6 &&
      std::from_chars(hex.data(), hex.data() + 6, rgb, 16).ptr == hex.data() + 6) {
    for (const int shift : {16, 8, 0}) parts.push_back((rgb >> shift) & 255);
  } else {
    parts = NumbersIn(text, expected);
  }
  if (parts.size() != 3 || !AreWhole(parts, 0, 255)) throw options::BadValue(expected);
  image::Colour colour;
  std::ranges::copy(parts, colour.begin());
  return colour;
}

void DeclareRendering(options::OptionList& list, image::Rendering& rendering) {
  list.Add("range", rendering.range,
           ValueType<image::SampleRange>{"LOW,HIGH", "str | Sequence[float]", ParseRange},
           "The values that become black and white, in images of more than 8 bits")
      .StoredAs([&rendering] {
        return rendering.range ? Json::array({rendering.range->low, rendering.range->high})
                               : Json();
      })
      .Formerly(Json());
  // Its commas part the numbers of one value.
  list.Borrow(
          {.key = "bands",
           .help = "The band that becomes grey, or the three that become red, green and blue",
           .placeholder = "R,G,B",
           .python_type = "str | int | Sequence[int]",
           .read = [&rendering](const std::string& text) { rendering.bands = ParseBands(text); },
           .write = [&rendering] { return Json(rendering.bands); }})
      .Formerly(Json::array());
  list.Add("background", rendering.background,
           ValueType<image::Colour>{"COLOUR", "str | Sequence[int]", ParseColour},
           "The colour behind transparent images (default white)")
      .StoredAs([&rendering] { return Json(rendering.background); })
      .Formerly(image::kWhite);
}

// These decide the shards' bytes, and so make the plan's fingerprint, in this order.
void DeclareContent(OptionList& list, Options& options) {
  list.Heading("Splits and shards");
  list.Add("split", options.split,
           ValueType<Shares>{"SHARES", "str | Mapping[str, float]", ParseShares},
           "How to split images that have no split yet (default train=0.8,validation=0.1,test=0.1)")
      .StoredAs([&options] { return SharesToJson(options.split); });
  list.Add("stratify", options.stratify,
           "Give each class the shares of --split, as nearly as can be");
  list.Heading("Stored images");
  list.Add("resize", options.resize,
           ValueType<int>{"N|keep", R"(int | Literal["keep"])", ParseResize},
           "Shrink larger images until their shorter side is N pixels (default keep)")
      .StoredAs([&options] { return options.resize > 0 ? Json(*options.resize) : Json("keep"); });
  AddEither<image::Format>(list, "format", options.format, {"jpeg", "png"},
                           "The format for images that are resized or converted (default jpeg)");
  list.Add("quality", options.quality, WholeNumber(1, 100),
           "The JPEG quality of resized or converted images, from 1 to 100 (default 90)");
  list.Heading("Splits and shards");
  list.Add("shards", options.shards, WholeNumber(1, dataset::kMaxShards),
           "Shards per split (default: about 128 MB each)")
      .StoredAs([&options] { return options.shards > 0 ? Json(options.shards) : Json(); });
  list.Add("seed", options.seed, WholeNumber(0, std::numeric_limits<std::uint64_t>::max()),
           "Seeds the splits and the order of records (default 0)");
  list.Heading("Stored images");
  AddEither<Progressive>(
      list, "progressive", options.progressive, {"keep", "baseline"},
      "With baseline, progressive JPEGs are recoded losslessly and load several times faster "
      "(default: keep in pack, baseline in run)")
      .Formerly("keep");
  DeclareRendering(list, options.rendering);
  // Earlier releases kept it, but their datasets must still count as done.
  list.Add("keep_metadata", options.keep_metadata,
           "Leave GPS positions, authors and other metadata in JPEGs that are stored as they are")
      .Formerly(false);
  list.Heading("Splits and shards");
  AddEither<SplitBy>(
      list, "split_by", options.split_by, {"content", "path"},
      "What picks an image's split (default: its content, or as in the dataset before)")
      .Formerly("path");
}

OptionList ContentList(Options& options) {
  OptionList list;
  DeclareContent(list, options);
  return list;
}

}  // namespace

void Declare(OptionList& list, Options& options) {
  DeclareContent(list, options);
  list.Heading("Packing");
  list.Add("classes", options.classes, options::Path("FILE"),
           "A file of class names, one on each line, in the order of their ids")
      .NullIfEmpty();
  list.Add("classes_like", options.classes_like, options::Path("FILE"),
           "Keep the class ids of this manifest.json, or of a model's shardline.json")
      .Formerly("");
  list.Add("reuse", options.reuse, options::Path("DATASET"),
           "Save time by copying unchanged images from this earlier dataset")
      .NullIfEmpty();
  list.Add("max_rejected", options.max_rejected,
           ValueType<double>{"SHARE", "float | str", ParseRejectedShare},
           "Stop if more than this share of the files are bad, a few aside (default 5%)");
  list.Add("allow_untrained", options.allow_untrained,
           "Go on even if a class has no training image");
  list.Add("threads", options.threads, WholeNumber(0, 1024),
           "How many threads to use (default: one for each core)");
  list.Add("overwrite", options.overwrite, "Replace the dataset that is there");
  list.Add("dry_run", options.dry_run,
           "Show the layout, classes, splits and shards, and write nothing");
  source::Declare(list, options.source);
}

bool AsksForGroups(const Options& options) {
  return source::NamesGroupColumn(options.source) || !options.source.group_by_path.empty() ||
         AsciiLower(options.source.layout).find("{group}") != std::string::npos;
}

void Check(const Options& options) {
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
  if (options.stratify && AsksForGroups(options)) {
    throw Error(ErrorKind::kUsage,
                "--stratify cannot give exact shares per class while groups are kept whole. Use "
                "either it or --group-by");
  }
}

Options OptionsFromJson(const Json& json) {
  Options options;
  ListWithPaths(options).Read(json, "pack");
  Check(options);
  return options;
}

Json ContentOptions(Options options) { return ContentList(options).ToJson(); }

Json EveryContentOption(Options options) { return ContentList(options).EveryValue(); }

Json OptionsToJson(Options options) {
  Json json = ListWithPaths(options).ToJson();
  if (!options.resize) json["resize"] = nullptr;  // Not choosing differs from choosing to keep.
  if (options.split_by == SplitBy::kPath) json["split_by"] = "path";
  if (!options.split_by) json["split_by"] = nullptr;
  return json;
}

image::Rendering RenderingFromJson(const Json& options) {
  image::Rendering rendering;
  options::OptionList list;
  DeclareRendering(list, rendering);
  for (const auto& item : options.items()) {
    if (list.Find(item.key()) != nullptr) list.Read({{item.key(), item.value()}}, "");
  }
  return rendering;
}

}  // namespace shardline::pack
