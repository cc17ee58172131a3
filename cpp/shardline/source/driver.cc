#include "shardline/source/driver.h"

#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {

LabelSummary Context::AddLabelFile(LabelFile file) {
  file.most_rows = most_rows;
  LabelSummary summary = labels.Add(storage, file, options, {}, progress);
  notes.insert(notes.end(), summary.notes.begin(), summary.notes.end());
  if (file.split == dataset::Split::kTrain && summary.holds_out) {
    notes.push_back(fmt::format("every row of {} goes to train, whatever split it names",
                                Printable(storage::NameOf(file.object.path))));
  }
  return summary;
}

void Context::RefuseIfInDataset(const std::string& path) const {
  if (dataset.empty() || !path.starts_with(dataset)) return;
  throw Error(ErrorKind::kUsage, "the dataset {} would hold its own source; choose another place",
              Printable(dataset));
}

std::optional<Slice> TakeFirst(std::deque<Slice>& slices) {
  if (slices.empty()) return std::nullopt;
  Slice first = std::move(slices.front());
  slices.pop_front();
  return first;
}

}  // namespace shardline::source
