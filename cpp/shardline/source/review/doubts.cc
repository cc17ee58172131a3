#include "shardline/source/review/doubts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "shardline/base/text/text.h"
#include "shardline/dataset/describe.h"
#include "shardline/source/labels/parsing/columns.h"
#include "shardline/source/selection/names.h"
#include "shardline/source/selection/pattern.h"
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

bool IsAmong(std::string_view words, std::string_view name) {
  return words.find(" " + PlainName(name) + " ") != std::string_view::npos;
}

// What lies beside the images, and looks like them.
bool IsSideFolder(std::string_view name) {
  return IsAmong(" masks segmentation segmentations groundtruth annotations thumbnails thumbs ",
                 name);
}

std::optional<dataset::Split> SplitAmongTokens(std::string_view name) {
  for (const std::string_view token : Tokens(name)) {
    if (const auto split = SplitInToken(token)) return split;
  }
  return std::nullopt;
}

bool IsNamedLikeFold(const std::string& name) {
  static const Regex kFold(R"((?i)(?<![a-z])(fold|split|part|batch|chunk|shard|images)[ _-]?\d+$)",
                           Regex::Text::kBytes, "");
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
      const auto side = std::find_if(parts.begin() + depth + 1, parts.end() - 1, IsSideFolder);
      if (side != parts.end() - 1) {
        ++side_folders_[std::string(*side)];
        continue;
      }
      ++classes_[image.labels[0]][is_nested ? std::string(parts[depth + 1]) : ""];
      folders_.emplace(storage::FolderOf(
          std::string_view(image.name).substr(parts[depth].data() - image.name.data())));
      if (is_nested && SplitCalled(parts[depth + 1]))
        splits_below_.insert(*SplitCalled(parts[depth + 1]));
      if (const auto split = SplitAmongTokens(parts.back())) ++splits_in_names_[*split];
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
    return Doubt{fmt::format("it has classes that are named like splits: {}", KeysAsText(alike)),
                 true,
                 {},
                 true};
  }

  std::optional<Doubt> NamedLikeFolds() const {
    const auto is_fold = [](const auto& each) { return IsNamedLikeFold(each.first); };
    const std::size_t folds = std::ranges::count_if(classes_, is_fold);
    if (folds < 2 || folds * 2 < classes_.size()) return std::nullopt;
    return Doubt{fmt::format("its classes are named like folds or parts: {}", KeysAsText(classes_)),
                 true,
                 {},
                 true};
  }

  std::optional<Doubt> Wrapper() const {
    if (classes_.size() != 1 || folders_.size() < 2) return std::nullopt;
    // A cover picture may lie beside the folders.
    const dataset::Tally& folders = classes_.begin()->second;
    if (folders.contains("") && folders.at("") * 10 > total_) return std::nullopt;
    return Doubt{fmt::format("its images are in subfolders of one class, {}", KeysAsText(classes_)),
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
    if (owners.empty())
      return Doubt{"its classes have subfolders that are named like splits", true};
    return Doubt{fmt::format("its classes ({}) have the same subfolders: {}", KeysAsText(classes_),
                             KeysAsText(owners)),
                 true};
  }

  std::optional<Doubt> SideFolders() const {
    if (side_folders_.empty()) return std::nullopt;
    const auto most =
        std::ranges::max_element(side_folders_, {}, &dataset::Tally::value_type::second);
    return Doubt{fmt::format("the pictures in {}/ are packed as images of their class",
                             Printable(most->first)),
                 false,
                 {Giving("ignore", fmt::format("**/{}/**", most->first))}};
  }

  std::optional<Doubt> SplitsInFileNames() const {
    std::uint64_t named = 0;
    for (const auto& [split, count] : splits_in_names_) named += count;
    if (splits_in_names_.size() < 2 || named < total_) return std::nullopt;
    return Doubt{"its files' names mention splits, which are not followed"};
  }

  std::optional<Doubt> OneClass() const {
    if (classes_.size() != 1) return std::nullopt;
    return Doubt{fmt::format("all its images are of one class, {}", KeysAsText(classes_))};
  }

 private:
  std::uint64_t total_ = 0;
  std::map<std::string, dataset::Tally> classes_;
  std::set<std::string> folders_;
  dataset::Tally side_folders_;
  std::set<dataset::Split> splits_below_;
  std::map<dataset::Split, std::uint64_t> splits_in_names_;
};

}  // namespace

std::optional<Doubt> DoubtFolders(const Images& images, std::size_t depth) {
  const ClassTree tree(images, depth);
  for (const auto sign :
       {&ClassTree::NamedLikeSplits, &ClassTree::NamedLikeFolds, &ClassTree::Wrapper,
        &ClassTree::SameSubfolders, &ClassTree::SideFolders, &ClassTree::OneClass}) {
    if (std::optional<Doubt> doubt = (tree.*sign)()) return doubt;
  }
  return depth == 0 ? tree.SplitsInFileNames() : std::nullopt;
}

std::optional<Doubt> DoubtLabels(const Images& images, const dataset::Tally& classes,
                                 std::uint64_t count) {
  // A handful of images, each of its own class, is more likely a first try than a mistake.
  constexpr std::uint64_t kHandful = 20;
  const auto has_all = [&](const auto& each) { return each.second == count; };
  if (classes.size() > 1 && count > 2 && std::ranges::all_of(classes, has_all)) {
    return Doubt{fmt::format("every image has every label: {}", KeysAsText(classes)), true};
  }
  if (count < kHandful || classes.size() * 10 < count * 9 || AnyHasSeveralLabels(images)) {
    return std::nullopt;
  }
  return Doubt{fmt::format("it has {} for {}: {}", Counted(classes.size(), "class", "classes"),
                           Counted(count, "image"), KeysAsText(classes)),
               true,
               {},
               true};
}

std::optional<Doubt> DoubtFolderNames(const dataset::Tally& classes, std::size_t depth) {
  const auto is_images = [](const auto& each) {
    return IsAmong(" images image imgs ", each.first);
  };
  for (const auto& [name, count] : classes) {
    if (!IsAmong(" nolabel nolabels unlabeled unlabelled unsorted unclassified uncategorized ",
                 name) &&
        !(IsSideFolder(name) && std::ranges::any_of(classes, is_images))) {
      continue;
    }
    return Doubt{fmt::format("{}/ is read as a class", Printable(name)),
                 false,
                 {Giving("ignore", fmt::format("{}{}/**", depth == 0 ? "" : "*/", name))}};
  }
  return std::nullopt;
}

std::optional<Doubt> DoubtLabelNames(const dataset::Tally& classes) {
  const auto is_class = [&](std::string_view word) {
    return classes.contains(std::string(TrimSpace(word)));
  };
  for (const char separator : {'|', ';', ',', ' '}) {
    for (const auto& [name, count] : classes) {
      const std::vector<std::string_view> words = SplitText(name, separator);
      if (words.size() < 2 || !std::ranges::all_of(words, is_class)) continue;
      return Doubt{fmt::format("'{}' is read as one class, though each of its parts is a class too",
                               Printable(name)),
                   false,
                   {Giving("label_separator", std::string(1, separator))}};
    }
  }
  return std::nullopt;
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
