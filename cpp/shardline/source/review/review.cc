#include "shardline/source/review/review.h"

#include <algorithm>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/archives/view.h"
#include "shardline/source/labels/python_rows.h"
#include "shardline/source/review/doubts.h"
#include "shardline/source/review/strays.h"
#include "shardline/source/review/trials.h"

namespace shardline::source {
namespace {

// 0 and 1 in one source and cat and dog in another are two classes, in an order that we cannot
// know.
void RefuseNumbersBesideNames(const Options& options, const Listed& listed) {
  const auto is_number = [](const auto& each) { return ParseUnsigned(each.first).has_value(); };
  const dataset::Tally first = ClassesOf(listed.sample.images());
  if (first.empty()) return;
  const bool is_numbered = is_number(*first.begin());
  const auto is_unlike = [&](const auto& each) { return is_number(each) != is_numbered; };
  // A sample may miss one rare class of the first source itself.
  const std::ptrdiff_t fewest = listed.sample.is_whole() ? 1 : 2;
  if (std::ranges::any_of(first, is_unlike) ||
      std::ranges::count_if(listed.classes, is_unlike) < fewest) {
    return;
  }
  throw Error(ErrorKind::kData,
              "one source labels images with numbers and another with names: {} has classes such "
              "as '{}', but another has '{}'. Give them the same labels",
              Printable(options.source), Printable(first.begin()->first),
              Printable(std::ranges::find_if(listed.classes, is_unlike)->first))
      .With({Giving("as_read", "true", "with the numbers as classes of their own")});
}

}  // namespace

void ReviewListing(storage::Storage& storage, const Options& options, const Settings& settings,
                   const Listed& listed) {
  if (options.as_read) return;
  if (!options.more_sources.empty() && settings.classes.empty())
    RefuseNumbersBesideNames(options, listed);
  std::optional<Doubt> doubt = FindDoubt(storage, options, settings, listed);
  const bool has_one_class =
      listed.classes.size() == 1 && WasDetected(options, listed) && settings.classes.empty();
  if (!doubt && !has_one_class) return;

  const ArchiveView archives(storage, options, settings.progress);  // Read once for all the trials.
  const bool is_of_layout = !doubt || !doubt->ways;
  Suggestions ways =
      TryWays(storage, options, settings,
              is_of_layout ? OtherWays(storage, options, listed.sample) : *doubt->ways);
  const std::string label_file = is_of_layout ? LikelyLabelFile(options, listed.sample) : "";
  // One class may be just what is meant, if there are no others to be had.
  if (!doubt && ways.empty() && label_file.empty()) return;
  std::string text = doubt ? doubt->text
                           : fmt::format("all its images are of one class, {}",
                                         Printable(listed.classes.begin()->first));
  if (ways.empty() && !label_file.empty()) {
    text += fmt::format(". If the labels are in {}, docs/data/recipes.md shows how to pack them",
                        Printable(label_file));
  }
  const bool is_one_of_several = listed.counts_others || !options.more_sources.empty();
  if (ways.size() == kMostSuggestions) ways.pop_back();
  ways.push_back(Giving("as_read", "true",
                        "as it is read now, with " + DescribeClasses(listed.classes, true)));
  throw Error(ErrorKind::kData, "{}{} looks misread, so nothing was packed: {}",
              HoldsPythonRows(options.source) ? "the table of rows" : Printable(options.source),
              is_one_of_several ? ", or a source beside it," : "", text)
      .With(std::move(ways));
}

Suggestions WaysToImages(storage::Storage& storage, const Options& options,
                         const Settings& settings) {
  Suggestions ways = OtherWays(storage, options, {});
  if (!options.layout.empty()) ways.insert(ways.begin(), Giving("layout", ""));
  return TryWays(storage, options, settings, ways);
}

}  // namespace shardline::source
