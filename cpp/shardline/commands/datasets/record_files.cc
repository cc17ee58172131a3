#include "shardline/commands/datasets/record_files.h"

#include "shardline/dataset/foreign/examine.h"
#include "shardline/dataset/foreign/record_file.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {

std::vector<storage::ObjectInfo> RecordFilesAmong(storage::Storage& storage,
                                                  const std::vector<std::string>& paths) {
  if (paths.size() == 1 && dataset::IsOurs(storage, paths[0])) return {};
  std::vector<storage::ObjectInfo> files;
  for (const std::string& typed : paths) {
    const std::string path = storage::Canonical(typed);
    // A file that is named is read whatever it looks like: its start may be what is damaged.
    if (const auto file = storage.Stat(path)) {
      if (paths.size() == 1 || !dataset::IsSideFile(*file)) files.push_back(*file);
      continue;
    }
    const std::vector<storage::ObjectInfo> found = dataset::FindRecordFiles(storage, path);
    if (found.empty() && paths.size() > 1) {
      throw Error(ErrorKind::kUsage, "{} is no TFRecord file. Give one dataset, or only such files",
                  Printable(path));
    }
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

Outcome ExamineRecordFiles(const Context& context, const std::vector<storage::ObjectInfo>& files,
                           const dataset::VerifyOptions& options) {
  const dataset::Examination found = Examine(context.storage, files, options, context.progress);
  for (const std::string& problem : found.problems) context.progress.Note(problem);
  Outcome outcome{ExaminationAsJson(found), ExaminationAsText(found)};
  if (!found.problems.empty()) {
    outcome.failure = fmt::format("{} of {} damaged", Counted(found.problems.size(), "file"),
                                  FormatCount(found.files));
  }
  return outcome;
}

}  // namespace shardline::commands
