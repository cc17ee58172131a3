#include "shardline/source/review/review.h"

#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/labels/python_rows.h"
#include "shardline/source/review/doubts.h"
#include "shardline/source/review/trials.h"
#include "shardline/source/selection/pattern.h"

namespace shardline::source {
namespace {

std::optional<Doubt> FirstDoubt(const Options& options, const Listed& listed) {
  const Images images = listed.sample.images();
  const std::string& pattern = listed.overview.pattern;
  const bool was_detected = !pattern.empty() && options.layout.empty();
  const std::size_t depth = pattern == kSplitFolders ? 1 : 0;
  std::optional<Doubt> in_folders = was_detected ? DoubtFolders(images, depth) : std::nullopt;
  if (in_folders && in_folders->stops) return in_folders;
  if (auto doubt = DoubtLabels(images, listed.classes, listed.images)) return doubt;
  // The sample may have missed the other classes.
  if (in_folders && (ClassesOf(images).size() > 1 || listed.classes.size() == 1)) return in_folders;
  if (was_detected) return DoubtFolderNames(listed.classes, depth);
  const bool from_rows = pattern.empty() && listed.overview.parts_hold_rows;
  return from_rows && options.label_separator.empty() ? DoubtLabelNames(listed.classes)
                                                      : std::nullopt;
}

}  // namespace

Review ReviewListing(storage::Storage& storage, const Options& options, const Job& job,
                     const Listed& listed) {
  const std::optional<Doubt> doubt = options.as_read ? std::nullopt : FirstDoubt(options, listed);
  // A class list says that the classes are meant.
  if (!doubt || (doubt->in_names && !job.classes.empty())) return {};
  Suggestions ways =
      TryWays(storage, options, job,
              doubt->ways.empty() ? OtherWays(storage, options, listed.sample) : doubt->ways);
  // One class, or a split's name in every file's, may be just what is meant.
  if (ways.empty() && !doubt->stops && doubt->ways.empty()) return {};
  if (ways.size() == kMostSuggestions) ways.pop_back();
  ways.push_back(Giving("as_read", "true",
                        "as it is read now, with " + DescribeClasses(listed.classes, true)));
  if (!doubt->stops) return {{doubt->text}, std::move(ways)};
  throw Error(ErrorKind::kData, "{} looks misread, so nothing was packed: {}",
              HoldsPythonRows(options.source) ? "the table of rows" : Printable(options.source),
              doubt->text)
      .With(std::move(ways));
}

Suggestions WaysToImages(storage::Storage& storage, const Options& options, const Job& job) {
  Suggestions ways = OtherWays(storage, options, {});
  if (!options.layout.empty()) ways.insert(ways.begin(), Giving("layout", ""));
  return TryWays(storage, options, job, ways);
}

}  // namespace shardline::source
