#include "cli/record_files.h"

#include "cli/command.h"
#include "shardline/base/console_progress.h"
#include "shardline/dataset/foreign/examine.h"
#include "shardline/dataset/foreign/record_file.h"
#include "shardline/storage/path.h"

namespace shardline::cli {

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

void ReportOnRecordFiles(storage::Storage& storage, const std::vector<storage::ObjectInfo>& files,
                         const dataset::VerifyOptions& options) {
  ConsoleProgress progress;
  const dataset::Examination found = Examine(storage, files, options, progress);
  for (const std::string& problem : found.problems) progress.Note(problem);
  PrintResult(ExaminationAsJson(found), ExaminationAsText(found));
  if (found.problems.empty()) return;
  throw Error(ErrorKind::kData, "{} of {} damaged", Counted(found.problems.size(), "file"),
              FormatCount(found.files));
}

}  // namespace shardline::cli
