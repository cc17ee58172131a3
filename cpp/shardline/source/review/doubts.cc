#include "shardline/source/review/doubts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "shardline/base/text/spelling.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/describe.h"
#include "shardline/source/review/strays.h"
#include "shardline/source/text/names.h"
#include "shardline/source/text/pattern.h"
#include "shardline/source/text/regex.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

template <typename Value>
std::string KeysAsText(const std::map<std::string, Value>& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& [name, value] : map) names.push_back(name);
  return dataset::ListNames(names, 6);
}

// What lies beside the images, and looks like them.
bool IsSideFolder(std::string_view name) {
  return IsOneOf(" masks segmentation segmentations groundtruth annotations thumbnails thumbs ",
                 name);
}

std::optional<dataset::Split> SplitAmongTokens(std::string_view name) {
  for (const std::string_view token : Tokens(name)) {
    if (const auto split = SplitInToken(token)) return split;
  }
  return std::nullopt;
}

bool IsNamedLikeFold(const std::string& name) {
  static const Regex kFold(R"((?i)(?<![a-z])(fold|split|part|batch|chunk|shard|images)[ _-]?\d+$)");
  return !kFold.Search(name).empty();
}

// The images of each class, by the folder directly under the class's. "" is the class's own.
class ClassTree {
 public:
  ClassTree(const Images& images, std::size_t depth) {
    for (const Sample::Image& image : images) {
      const std::vector<std::string_view> parts = SplitText(image.name, '/');
      if (image.labels.empty() || parts.size() < depth + 2) continue;
      ++total_;
      const bool is_nested = parts.size() > depth + 2;
      if (std::any_of(parts.begin() + depth + 1, parts.end() - 1, IsSideFolder)) continue;
      ++classes_[image.labels[0]][is_nested ? std::string(parts[depth + 1]) : ""];
      if (is_nested && SplitCalled(parts[depth + 1]))
        splits_below_.insert(*SplitCalled(parts[depth + 1]));
    }
  }

  std::optional<Doubt> NamedLikeSplits() const {
    std::map<std::string, dataset::Split> alike;
    std::set<dataset::Split> splits;
    bool holds_classes = false;
    for (const auto& [name, folders] : classes_) {
      const std::optional<dataset::Split> split = SplitAmongTokens(name);
      if (!split) continue;
      alike[name] = *split;
      splits.insert(*split);
      holds_classes |=
          !folders.contains("") && folders.size() > 1 && dataset::Total(folders) * 3 >= total_;
    }
    const bool are_most = splits.size() > 1 && alike.size() * 2 >= classes_.size();
    if (!holds_classes && !are_most) return std::nullopt;
    return Doubt{
        fmt::format("it has classes that are named like splits: {}", KeysAsText(alike)), {}, true};
  }

  std::optional<Doubt> NamedLikeFolds() const {
    const auto is_fold = [](const auto& each) { return IsNamedLikeFold(each.first); };
    const std::size_t folds = std::ranges::count_if(classes_, is_fold);
    if (folds < 2 || folds * 2 < classes_.size()) return std::nullopt;
    return Doubt{fmt::format("its classes are named like folds or parts: {}", KeysAsText(classes_)),
                 {},
                 true};
  }

  std::optional<Doubt> SameSubfolders() const {
    dataset::Tally owners;
    for (const auto& [name, folders] : classes_) {
      for (const auto& [folder, count] : folders) owners[folder] += folder.empty() ? 0 : 1;
    }
    std::erase_if(owners, [](const auto& each) { return each.second < 2; });
    std::uint64_t shared = 0;
    for (const auto& [name, folders] : classes_) {
      for (const auto& [folder, count] : folders) shared += owners.contains(folder) ? count : 0;
    }
    if (splits_below_.size() < 2 && (owners.size() < 2 || shared * 2 < total_)) return std::nullopt;
    if (owners.empty()) return Doubt{"its classes have subfolders that are named like splits"};
    return Doubt{fmt::format("its classes ({}) have the same subfolders: {}", KeysAsText(classes_),
                             KeysAsText(owners))};
  }

 private:
  std::uint64_t total_ = 0;
  std::map<std::string, dataset::Tally> classes_;
  std::set<dataset::Split> splits_below_;
};

// As in Fruit/Pear/Anjou/Anjou_1.jpg.
std::optional<Doubt> DoubtCategories(const Images& images) {
  Images innermost = images;
  for (Sample::Image& image : innermost) {
    const std::vector<std::string_view> parts = SplitText(image.name, '/');
    if (parts.size() > 1) image.labels = {std::string(parts[parts.size() - 2])};
  }
  const dataset::Tally classes = ClassesOf(images);
  const dataset::Tally finer = ClassesOf(innermost);
  if (finer.size() < classes.size() * 2 || !AreNamedAfterLabels(innermost) ||
      AreNamedAfterLabels(images)) {
    return std::nullopt;
  }
  return Doubt{fmt::format("its classes ({}) hold folders that the images are named after: {}",
                           KeysAsText(classes), KeysAsText(finer)),
               {},
               true};
}

Suggestions Ignoring(std::string pattern) { return {Giving("ignore", std::move(pattern))}; }

std::optional<Doubt> DoubtSideFolders(const Images& images) {
  dataset::Tally folders;
  for (const Sample::Image& image : images) {
    const std::vector<std::string_view> parts = SplitText(storage::FolderOf(image.name), '/');
    for (const std::string_view part : std::set(parts.begin(), parts.end())) {
      ++folders[std::string(part)];
    }
  }
  // Beside images/, even a class's name is telling.
  const bool has_images = std::ranges::any_of(folders, [&](const auto& each) {
    return each.second < images.size() && IsOneOf(" images image imgs img ", each.first);
  });
  const dataset::Tally classes = ClassesOf(images);
  for (const auto& [name, count] : folders) {
    if (count == images.size()) continue;
    const bool is_class = classes.contains(name);
    const bool is_telling = IsSideFolder(name) || IsOneOf(" mask gt seg labels ", name);
    if (!is_telling || (is_class && !has_images)) continue;
    if (is_class) return Doubt{fmt::format("{}/ is read as a class", Printable(name)), {}, true};
    return Doubt{fmt::format("the pictures in {}/ would be packed as images of their class",
                             Printable(name)),
                 Ignoring(fmt::format("**/{}/**", AsPattern(name)))};
  }
  return std::nullopt;
}

// 1_mask.png beside 1.png. Alone, it may show someone who wears one.
std::optional<Doubt> DoubtMaskFiles(const Images& images) {
  static const Regex kMask(R"((?is)^(.*[^/])([_.-](?:mask|segmentation|seg|gt))([_-]?\d+)?$)");
  std::set<std::string_view> stems;
  for (const Sample::Image& image : images) stems.insert(WithoutImageExtension(image.name));
  for (const Sample::Image& image : images) {
    const std::vector<std::string_view> found = kMask.Search(WithoutImageExtension(image.name));
    if (found.empty() || !stems.contains(found[1])) continue;
    const std::string_view word = found[2];
    const bool is_in_others = std::ranges::any_of(stems, [&](std::string_view stem) {
      return storage::NameOf(stem).find(word) != std::string_view::npos &&
             kMask.Search(stem).empty();
    });
    return Doubt{fmt::format("masks such as {} would be packed as images of their class",
                             Printable(image.name)),
                 Ignoring(fmt::format("**/*{}{}*", word, is_in_others ? "." : ""))};
  }
  return std::nullopt;
}

// The split that a class is named after. There are real classes called train, valid and test.
std::optional<dataset::Split> HeldOutSplit(const std::string& name, const dataset::Tally& classes) {
  const std::optional<dataset::Split> split = SplitInToken(PlainName(name));
  if (!split || split == dataset::Split::kTrain || IsOneOf(" dev ", name)) return std::nullopt;
  const auto is_opposite = [&](const auto& each) {
    return IsOneOf(split == dataset::Split::kTest ? " control " : " invalid notvalid ", each.first);
  };
  return std::ranges::any_of(classes, is_opposite) ? std::nullopt : split;
}

std::optional<Doubt> DoubtFolderNames(const Options& options, const Listed& listed) {
  const std::string& pattern = listed.overview.pattern;
  const char* const above = pattern == kClassFolders ? "" : pattern == kSplitFolders ? "*/" : "**/";
  const auto is_label = [](const auto& each) { return IsOneOf(" label withlabel ", each.first); };
  for (const auto& [name, count] : listed.classes) {
    Suggestions ways = Ignoring(fmt::format("{}{}/**", above, AsPattern(name)));
    if (MeansUnlabelled(name) && std::ranges::none_of(listed.classes, is_label)) {
      return Doubt{fmt::format("{}/ is read as a class", Printable(name)), ways, true};
    }
    const std::optional<dataset::Split> split = HeldOutSplit(name, listed.classes);
    if (!split) continue;
    // This passes its trial only if the folder has classes of its own.
    if (pattern == kClassFolders &&
        (split == dataset::Split::kTest ? options.test : options.validation).empty()) {
      ways.insert(ways.begin(), Giving(std::string(dataset::SplitName(*split)),
                                       storage::Join(options.source, name)));
    }
    return Doubt{fmt::format("{}/ is read as a class, as not all the folders beside it name splits",
                             Printable(name)),
                 ways, true};
  }
  return std::nullopt;
}

// Such as cat/test_1.jpg, where no folder names a split.
std::optional<Doubt> DoubtSplitsInFileNames(const Images& images) {
  std::map<std::optional<dataset::Split>, std::size_t> counts;
  std::set<std::string> classes;
  std::set<std::string> patterns;
  std::string example;
  for (const Sample::Image& image : images) {
    if (image.labels.empty()) continue;
    const std::vector<std::string_view> tokens = Tokens(storage::NameOf(image.name));
    const auto word = std::ranges::find_if(tokens, [&](std::string_view token) {
      return SplitInToken(token) && SplitInToken(token) != SplitAmongTokens(image.labels[0]);
    });
    const auto split = word == tokens.end() ? std::nullopt : SplitInToken(*word);
    ++counts[split];
    if (!split || split == dataset::Split::kTrain) continue;
    classes.insert(image.labels[0]);
    if (example.empty() || image.name < example) example = image.name;
    const std::string_view letters = word->substr(0, word->find_last_not_of("0123456789") + 1);
    patterns.insert(fmt::format("**/{}{}{}*",
                                word == tokens.begin() ? "" : fmt::format("*{}", word[-1]), letters,
                                letters == *word && word + 1 != tokens.end() ? word[1] : ""));
  }
  const bool all_named = !counts.contains(std::nullopt);
  if (counts.size() < 2) return std::nullopt;
  // A stray test.jpg is no split, and nor is a word that only one class has.
  const std::size_t held_out = counts[dataset::Split::kValidation] + counts[dataset::Split::kTest];
  if (!all_named && (classes.size() < 2 || held_out < 3 || held_out * 20 < images.size())) {
    return std::nullopt;
  }
  std::string text =
      fmt::format("files such as {} are named after a split, but would be dealt out to all of them",
                  Printable(example));
  if (all_named) return Doubt{std::move(text)};
  return Doubt{text +
                   ". To hold them out, move them to class folders of their own, and give those "
                   "as --test or --validation",
               Ignoring(fmt::format("{}", fmt::join(patterns, "\n")))};
}

std::optional<Doubt> DoubtSpellings(const dataset::Tally& classes) {
  std::map<std::string, std::vector<std::string>> spellings;
  for (const auto& [name, count] : classes) {
    std::string plain = FoldedName(name);
    std::ranges::replace(plain, '_', ' ');
    spellings[plain].push_back(name);
  }
  // Letters of an alphabet are classes in their own right, and so are two that are as large as the
  // others among very many, like ImageNet's Cardigan, a dog, and cardigan.
  constexpr std::size_t kVeryMany = 100;
  const std::uint64_t total = dataset::Total(classes);
  const auto may_be_meant = [&](const std::string& name) {
    const auto starts_letter = [](unsigned char c) { return (c & 0xc0) != 0x80; };
    return std::ranges::count_if(name, starts_letter) == 1 ||
           (classes.size() >= kVeryMany && classes.at(name) * classes.size() * 4 >= total * 3);
  };
  std::vector<std::string> alike;
  bool are_meant = true;
  for (const auto& [plain, names] : spellings) {
    if (names.size() < 2) continue;
    alike.push_back(fmt::format("'{}'", fmt::join(names, "' and '")));
    are_meant = are_meant && std::ranges::all_of(names, may_be_meant);
  }
  if (alike.empty()) return std::nullopt;
  return Doubt{fmt::format("it has classes whose names are nearly the same: {}. If they are one "
                           "class, give them one name",
                           dataset::ListNames(alike, 3)),
               are_meant ? Suggestions() : Suggestions{Giving("merge_classes", "true")}, true};
}

// Such as "cat dog" beside both.
std::optional<Doubt> DoubtJoinedLabels(const dataset::Tally& classes) {
  const auto is_class = [&](std::string_view word) {
    return classes.contains(std::string(TrimSpace(word)));
  };
  for (const char separator : {'|', ';', ',', ' '}) {
    std::vector<std::string> joined;
    std::size_t others = 0;
    for (const auto& [name, count] : classes) {
      const std::vector<std::string_view> words = SplitText(name, separator);
      if (words.size() < 2) continue;
      if (std::ranges::all_of(words, is_class)) {
        joined.push_back(name);
      } else {
        ++others;
      }
    }
    // Among many names of several words, "orange juice" is one more.
    if (joined.empty() || joined.size() < others) continue;
    return Doubt{fmt::format("'{}' is read as one class, though each of its parts is a class too",
                             Printable(joined[0])),
                 Suggestions{Giving("label_separator", std::string(1, separator))}, true};
  }
  return std::nullopt;
}

// Split folders may each have a label file instead.
bool HasClassesInPaths(const Listed& listed) {
  if (listed.overview.pattern.empty()) return false;
  if (!listed.overview.parts_hold_rows) return true;
  const Pattern pattern(listed.overview.pattern);
  const Images images = listed.sample.images();
  const auto is_from_path = [&](const Sample::Image& image) {
    const std::optional<Placement> place = pattern.Match(image.name);
    return place && image.labels == std::vector{place->label};
  };
  return std::ranges::count_if(images, is_from_path) * 2 > std::ssize(images);
}

}  // namespace

std::optional<Doubt> FindDoubt(storage::Storage& storage, const Options& options,
                               const Settings& settings, const Listed& listed) {
  const Images images = listed.sample.images();
  const bool was_detected = WasDetected(options, listed);
  const std::size_t depth = listed.overview.pattern == kSplitFolders ? 1 : 0;

  // What misreads the whole source comes before what only mars it.
  std::vector<std::optional<Doubt>> doubts;
  doubts.push_back(DoubtArchives(storage, options, listed.sample));
  if (was_detected) {
    if (listed.is_whole) doubts.push_back(DoubtWrapper(images, depth, listed.classes));
    doubts.push_back(DoubtFolders(images, depth));
    doubts.push_back(DoubtLabelFile(storage, options, listed.sample));
  }
  doubts.push_back(DoubtLabels(images, listed.classes, listed.images));
  if (HasClassesInPaths(listed)) {
    doubts.push_back(DoubtSideFolders(images));
    doubts.push_back(DoubtMaskFiles(images));
    doubts.push_back(DoubtFolderNames(options, listed));
  } else if (listed.overview.parts_hold_rows && options.label_separator.empty()) {
    doubts.push_back(DoubtJoinedLabels(listed.classes));
  }
  if (was_detected && depth == 0) doubts.push_back(DoubtSplitsInFileNames(images));
  doubts.push_back(DoubtSpellings(listed.classes));

  for (std::optional<Doubt>& doubt : doubts) {
    if (doubt && (!doubt->in_names || settings.classes.empty())) return std::move(doubt);
  }
  return std::nullopt;
}

bool WasDetected(const Options& options, const Listed& listed) {
  return options.layout.empty() && HasClassesInPaths(listed);
}

std::optional<Doubt> DoubtFolders(const Images& images, std::size_t depth) {
  const ClassTree tree(images, depth);
  for (const auto sign :
       {&ClassTree::NamedLikeSplits, &ClassTree::NamedLikeFolds, &ClassTree::SameSubfolders}) {
    if (std::optional<Doubt> doubt = (tree.*sign)()) return doubt;
  }
  return DoubtCategories(images);
}

std::optional<Doubt> DoubtWrapper(const Images& images, std::size_t depth,
                                  const dataset::Tally& classes) {
  const std::optional<std::string> name = OnlyClass(classes);
  if (!name) return std::nullopt;
  const bool has_strays = classes.size() > 1;
  std::set<std::string_view> folders;
  std::size_t direct = 0;
  for (const Sample::Image& image : images) {
    const std::vector<std::string_view> parts = SplitText(image.name, '/');
    if (image.labels.empty() || parts.size() < depth + 2) continue;
    if (std::any_of(parts.begin() + depth + 1, parts.end() - 1, IsSideFolder)) continue;
    direct += parts.size() == depth + 2 ? 1 : 0;
    folders.insert(storage::FolderOf(
        std::string_view(image.name).substr(parts[depth].data() - image.name.data())));
  }
  if ((!has_strays && folders.size() < 2) || direct * 10 > images.size()) return std::nullopt;
  return Doubt{fmt::format("{}its images are in subfolders of one class, {}",
                           has_strays ? "nearly all " : "", Printable(*name))};
}

std::optional<Doubt> DoubtLabels(const Images& images, const dataset::Tally& classes,
                                 std::uint64_t count) {
  // A handful of images, each of its own class, is more likely a first try than a mistake.
  constexpr std::uint64_t kHandful = 20;
  const auto has_all = [&](const auto& each) { return each.second == count; };
  if (classes.size() > 1 && count > 2 && std::ranges::all_of(classes, has_all)) {
    return Doubt{fmt::format("every image has every label: {}", KeysAsText(classes))};
  }
  if (count < kHandful || classes.size() * 10 < count * 9 || AnyHasSeveralLabels(images)) {
    return std::nullopt;
  }
  return Doubt{fmt::format("it has {} for {}: {}", Counted(classes.size(), "class", "classes"),
                           Counted(count, "image"), KeysAsText(classes)),
               {},
               true};
}

bool AreNamedAfterLabels(const Images& images) {
  const auto is_named = [](const Sample::Image& image) {
    return !image.labels.empty() && storage::NameOf(image.name).starts_with(image.labels[0]) &&
           image.labels[0].find_first_of("0123456789") == std::string::npos;
  };
  return std::ranges::count_if(images, is_named) * 10 > std::ssize(images) * 9;
}

std::vector<std::string_view> Tokens(std::string_view name) {
  std::vector<std::string_view> tokens;
  for (std::size_t end = 0; (end = name.find_first_of("._- ")) != std::string_view::npos;) {
    tokens.insert(tokens.end(), {name.substr(0, end), name.substr(end, 1)});
    name.remove_prefix(end + 1);
  }
  tokens.push_back(name);
  return tokens;
}

std::optional<dataset::Split> SplitInToken(std::string_view token) {
  std::string word = AsciiLower(token.substr(0, token.find_last_not_of("0123456789") + 1));
  for (const std::string_view end : {"set", "data", "images"}) {
    if (word.ends_with(end)) word.resize(word.size() - end.size());
  }
  return SplitInPath(word);
}

dataset::Tally ClassesOf(const Images& images) {
  dataset::Tally classes;
  for (const Sample::Image& image : images) {
    for (const std::string& label : image.labels) ++classes[label];
  }
  return classes;
}

std::optional<std::string> OnlyClass(const dataset::Tally& classes) {
  constexpr std::uint64_t kMostStrays = 10;
  if (classes.empty()) return std::nullopt;
  const auto& [name, count] =
      *std::ranges::max_element(classes, {}, &dataset::Tally::value_type::second);
  const std::uint64_t strays = dataset::Total(classes) - count;
  return strays <= kMostStrays && strays * 100 <= count ? std::optional(name) : std::nullopt;
}

bool AnyHasSeveralLabels(const Images& images) {
  return std::ranges::any_of(images, [](const auto& image) { return image.labels.size() > 1; });
}

Images InClassFolders(Images images) {
  for (Sample::Image& image : images)
    image.name = image.labels.empty() ? "" : image.labels[0] + "/x";
  return images;
}

std::string DescribeClasses(const dataset::Tally& classes, bool all_seen) {
  if (!all_seen) return "classes such as " + KeysAsText(classes);
  return fmt::format("{}: {}", Counted(classes.size(), "class", "classes"), KeysAsText(classes));
}

}  // namespace shardline::source
