#include "shardline/pack/planning/corrections.h"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <unordered_map>

#include "shardline/base/hash.h"
#include "shardline/base/text/spelling.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/describe.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

// Without what people get wrong most: case and extension.
std::string LooseName(std::string_view name) {
  return FoldedName(source::WithoutImageExtension(source::NameAsListed(name)));
}

// "cat/img_#" for cat/img_12, and "cat/000" for cat/012. A deleted image has the shape of others
// that remain, while most slips of the hand make a new one.
std::string ShapeOfName(std::string_view name) {
  std::string shape;
  while (!name.empty()) {
    const std::size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    if (digits == 0) {
      shape += name.front();
    } else {
      shape += digits > 1 && name.front() == '0' ? std::string(digits, '0') : "#";
    }
    name.remove_prefix(std::max<std::size_t>(digits, 1));
  }
  return shape;
}

// Whether a file's name alone tells which image it is, as IMG_2041.jpg does and 1.jpg may not.
bool FileNamesAreDistinct(const source::Sample& sample) {
  std::set<std::string> names;
  return std::ranges::all_of(sample.images(), [&](const source::Sample::Image& image) {
    return names.emplace(storage::NameOf(image.name)).second;
  });
}

// Holds the lines that corrected no image against every entry of a listing.
class IdleLines {
 public:
  struct Line {
    source::ImageKey key;
    std::uint64_t number = 0;
    bool follows_moves = false;  // The same file name in another folder is the same image.
    bool matched = false;        // An entry that is left out anyway.
    std::string same = {};       // The least name of an image that it surely means.
    std::string similar = {};    // And of one that it means unless it has the source's shape.
  };

  IdleLines(std::vector<Line> lines, const source::Options& options)
      : lines_(std::move(lines)), options_(options) {
    for (std::size_t i = 0; i < lines_.size(); ++i) {
      const std::string name = LooseName(lines_[i].key.first);
      const auto add = [&](Form form, std::string_view text) {
        index_.emplace(Hash(text, form), i);
      };
      index_.emplace(HashOfKey(lines_[i].key), i);
      add(kWhole, name);
      ForEachEnding(name, [&](std::string_view ending) { add(kEnding, ending); });
      ForEachSlip(name, [&](std::string_view slip) { add(kSlip, slip); });
      if (lines_[i].follows_moves) add(kFile, storage::NameOf(name));
      shape_is_seen_[ShapeOfName(name)] = false;
    }
  }

  void See(const source::Entry& entry) {
    for (const source::ImageKey& key : source::KeysOf(entry, options_)) {
      for (const auto& [hash, i] : Under(HashOfKey(key))) lines_[i].matched = true;
    }
    const bool is_image = entry.kind == source::EntryKind::kImage;
    if (!is_image && entry.reason != source::kExcludedReason) return;
    const std::string name = LooseName(entry.name);
    for (const std::string& each : {name, LooseName(entry.path)}) {
      const auto shape = shape_is_seen_.find(ShapeOfName(each));
      if (shape != shape_is_seen_.end()) shape->second = true;
    }
    if (!is_image) return;
    const auto note = [&](Form form, std::string_view text, std::string Line::* member) {
      for (const auto& [hash, i] : Under(Hash(text, form))) {
        std::string& least = lines_[i].*member;
        const bool is_of_other_source = lines_[i].key.first == source::NameAsListed(entry.name);
        if (!is_of_other_source && (least.empty() || entry.name < least)) least = entry.name;
      }
    };
    note(kWhole, name, &Line::same);
    note(kFile, storage::NameOf(name), &Line::same);
    note(kEnding, name, &Line::similar);
    ForEachEnding(name, [&](std::string_view ending) { note(kWhole, ending, &Line::similar); });
    ForEachSlip(name, [&](std::string_view slip) { note(kSlip, slip, &Line::similar); });
  }

  const std::vector<Line>& lines() const { return lines_; }

  // The image that an unmatched line seems to mean, or empty.
  std::string MeantBy(const Line& line) const {
    if (!line.same.empty()) return line.same;
    return shape_is_seen_.at(ShapeOfName(LooseName(line.key.first))) ? "" : line.similar;
  }

 private:
  enum Form : std::uint8_t { kWhole = 1, kEnding, kSlip, kFile };
  using Index = std::unordered_multimap<std::uint64_t, std::size_t>;
  using Visit = std::function<void(std::string_view)>;

  // What follows each slash.
  static void ForEachEnding(std::string_view name, const Visit& visit) {
    for (std::size_t i = 0; i < name.size(); ++i) {
      if (name[i] == '/') visit(name.substr(i + 1));
    }
  }

  // Names that differ by a letter added, lost, changed or swapped have one of these in common.
  static void ForEachSlip(const std::string& name, const Visit& visit) {
    visit(name);
    for (std::size_t i = 0; i < name.size(); ++i) visit(std::string(name).erase(i, 1));
  }

  std::ranges::subrange<Index::const_iterator> Under(std::uint64_t hash) const {
    const auto [first, last] = index_.equal_range(hash);
    return {first, last};
  }

  std::vector<Line> lines_;
  const source::Options& options_;
  Index index_;
  std::unordered_map<std::string, bool> shape_is_seen_;
};

struct CorrectionFile {
  std::string key;  // Of its option.
  std::string source::Options::* path;
  const source::NamedImages& images;
  const source::Exclusions* exclusions = nullptr;
};

class CorrectionChecker {
 public:
  CorrectionChecker(storage::Storage& storage, const Summary& summary, const EarlierPlan& earlier,
                    source::Settings settings, Plan& plan)
      : storage_(storage),
        summary_(summary),
        earlier_(earlier),
        settings_(std::move(settings)),
        plan_(plan),
        options_(plan.options.source) {}

  void CheckLines(const CorrectionFile& file) {
    std::uint64_t digest = Hash(file.key);
    for (const auto& [key, line] : file.images) digest += HashOfKey(key);
    plan_.vetted.insert(digest);
    IdleLines idle(LinesThatCorrectNothing(file), options_);
    if (idle.lines().empty()) return;

    const std::string names =
        fmt::format("--{} names {},", file.key, Counted(file.images.size(), "path"));
    const bool was_vetted = earlier_.plan && earlier_.plan->vetted.contains(digest);
    if (earlier_.is_same && (was_vetted || RepeatsFormer(file.path))) {
      const std::vector<std::string>& warnings = earlier_.plan->warnings;
      const auto known = std::ranges::find_if(
          warnings, [&](const std::string& warning) { return warning.starts_with(names); });
      if (known != warnings.end()) return plan_.warnings.push_back(*known);
    }

    ListAgain(idle);
    const std::size_t unmatched =
        std::ranges::count(idle.lines(), false, &IdleLines::Line::matched);
    if (unmatched == 0) return;
    const std::string slip = FirstSlip(idle);
    const std::string shown = fmt::format("--{} {}", file.key, Printable(options_.*file.path));
    if (unmatched == file.images.size() && (!was_vetted || !slip.empty())) {
      const IdleLines::Line& first = idle.lines().front();
      throw Error(ErrorKind::kData, "{} matches no image: {}. Paths are relative to the source{}",
                  shown, slip.empty() ? LineAsText(first) : slip, Example())
          .With({Giving(file.key, "", "every image as the source has it, with no correction")});
    }
    if (!slip.empty()) {
      throw Error(ErrorKind::kData,
                  "in {}, {}. Correct the line, or delete it if its image is gone", shown, slip);
    }
    plan_.warnings.push_back(
        fmt::format("{} but only {} matched. The others seem to have been deleted", names,
                    FormatCount(file.images.size() - unmatched)));
  }

  // The audit's lines have given way already. The user's own may be for a withdrawn photo.
  void RequireNoContest() const {
    if (summary_.first_contested.empty() || options_.as_read) return;
    if (RepeatsFormer(&source::Options::exclude) && RepeatsFormer(&source::Options::relabel))
      return;
    throw Error(ErrorKind::kData,
                "{} has a new label in {}, but is also left out by a line of {} that audit has not "
                "marked as its own. Delete it from one of them",
                Printable(summary_.first_contested), Printable(options_.relabel),
                Printable(options_.exclude))
        .With({Giving("as_read", "true", "a dataset without the images that both files name")});
  }

  void RequireKnownLabels() const {
    if (options_.as_read || !plan_.options.classes.empty()) return;
    std::set<std::string_view> earlier;
    if (earlier_.plan) earlier.insert(earlier_.plan->classes.begin(), earlier_.plan->classes.end());
    std::vector<std::string> known;
    std::vector<std::string> made;
    for (const auto& [name, count] : summary_.classes) {
      const auto given = summary_.new_labels.find(name);
      const bool is_made = given != summary_.new_labels.end() && given->second == count &&
                           !summary_.old_labels.contains(name) && !earlier.contains(name) &&
                           !summary_.lost_classes.contains(name);
      (is_made ? made : known).push_back(name);
    }
    if (made.empty()) return;
    const std::string hint = DidYouMean(known, made.front());
    throw Error(ErrorKind::kData, "only --relabel has the class {}{} Correct its spelling in {}",
                dataset::ListNames(made, 5), hint.empty() ? "." : Printable(hint),
                Printable(options_.relabel))
        .With({Giving("as_read", "true", Counted(made.size(), "new class", "new classes"))});
  }

 private:
  bool RepeatsFormer(std::string source::Options::* path) const {
    return earlier_.is_same && earlier_.plan->is_former &&
           earlier_.plan->options.source.*path == options_.*path;
  }

  // In the file's order.
  std::vector<IdleLines::Line> LinesThatCorrectNothing(const CorrectionFile& file) const {
    constexpr std::size_t kShortestDistinct = 9;  // With its extension.
    const bool are_distinct = file.exclusions != nullptr && FileNamesAreDistinct(summary_.sample);
    std::vector<IdleLines::Line> lines;
    for (const auto& [key, number] : file.images) {
      if (summary_.corrected.contains(HashOfKey(key))) continue;
      // A withdrawn photo stays withdrawn in another folder. Moving it mends any other fault.
      const bool follows_moves = are_distinct && !file.exclusions->IsFromAudit(key) &&
                                 storage::NameOf(key.first).size() >= kShortestDistinct;
      lines.push_back({key, number, follows_moves});
    }
    std::ranges::sort(lines, {}, &IdleLines::Line::number);
    return lines;
  }

  void ListAgain(IdleLines& idle) const {
    source::Source source(storage_, options_, settings_);
    std::mutex mutex;
    const int at_once = source.overview().parts_hold_rows ? 4 : settings_.ways;
    ParallelFor(at_once, at_once, [&](std::size_t) {
      while (const auto part = source.NextPart()) {
        source::List(storage_, *part, [&](source::Entry&& entry) {
          if (settings_.progress != nullptr)
            settings_.progress->Advance(0);  // It may be cancelled.
          const std::scoped_lock lock(mutex);
          idle.See(entry);
        });
      }
    });
  }

  static std::string LineAsText(const IdleLines::Line& line) {
    return fmt::format("line {} is {}", line.number, Printable(line.key.first));
  }

  // What is wrong with the first line that cannot be that of a deleted image, or empty.
  std::string FirstSlip(const IdleLines& idle) const {
    const bool have_extensions = std::ranges::all_of(
        summary_.sample.images(), source::HasImageExtension, &source::Sample::Image::name);
    for (const IdleLines::Line& line : idle.lines()) {
      if (line.matched) continue;
      if (const std::string meant = idle.MeantBy(line); !meant.empty()) {
        return fmt::format("{}, but the source has {}", LineAsText(line), Printable(meant));
      }
      const std::string& name = line.key.first;
      if ((have_extensions && !source::NamesSomeImage(name)) ||
          name.find('*') != std::string::npos) {
        return LineAsText(line) + ", which is not one image's path";
      }
    }
    return "";
  }

  std::string Example() const {
    const std::vector<source::Sample::Image> images = summary_.sample.images();
    return images.empty() ? "" : ", as in " + Printable(images.front().name);
  }

  storage::Storage& storage_;
  const Summary& summary_;
  const EarlierPlan& earlier_;
  const source::Settings settings_;
  Plan& plan_;
  const source::Options& options_;
};

}  // namespace

void CheckCorrections(storage::Storage& storage, const Summary& summary, const EarlierPlan& earlier,
                      source::Settings settings, Plan& plan) {
  const source::Options& options = plan.options.source;
  settings.ways = storage::Scheme(options.source).empty() ? 4 : 32;
  CorrectionChecker checker(storage, summary, earlier, std::move(settings), plan);
  if (!options.exclude.empty()) {
    const source::Exclusions exclusions(storage, options);
    checker.CheckLines({"exclude", &source::Options::exclude, exclusions.images(), &exclusions});
  }
  if (!options.relabel.empty()) {
    const source::Relabelling relabelling(storage, options);
    checker.CheckLines({"relabel", &source::Options::relabel, relabelling.images()});
    checker.RequireNoContest();
    checker.RequireKnownLabels();
  }
}

}  // namespace shardline::pack
