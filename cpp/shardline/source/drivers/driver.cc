#include "shardline/source/drivers/driver.h"

#include <array>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"

namespace shardline::source {

// NOLINTNEXTLINE(readability-redundant-declaration): it is only in a unity build.
extern const Kind kRecords, kWebDataset, kLabelFiles;

std::span<const Kind* const> Kinds() {
  // Label files precede folders, which leave out the folders that hold a label file's images.
  static constexpr std::array kKinds = {&kRecords, &kWebDataset, &kLabelFiles, &kFolders};
  return kKinds;
}

LabelSummary Context::AddLabelFile(LabelFile file) {
  file.most_rows = most_rows;
  LabelSummary summary = labels.Add(storage, file, options, progress);
  notes.insert(notes.end(), summary.notes.begin(), summary.notes.end());
  return summary;
}

void Context::RefuseIfInDataset(const std::string& path) const {
  if (dataset.empty() || !path.starts_with(dataset)) return;
  throw Error(ErrorKind::kUsage, "the dataset {} would hold its own source; choose another place",
              Printable(dataset));
}

void SendRestToTrain(const Kind& kind, Entry& entry) {
  // Fingerprints hold the split of a rejected row or sample, but not of a stray file or bad record.
  const bool is_stray =
      entry.kind != EntryKind::kImage && (&kind == &kFolders || entry.path.empty());
  if (!entry.split && !is_stray) entry.split = dataset::Split::kTrain;
}

}  // namespace shardline::source
