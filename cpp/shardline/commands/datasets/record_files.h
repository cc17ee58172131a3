#pragma once

// What `verify` and `inspect` do when they are given TFRecord files, not a dataset.

#include <string>
#include <vector>

#include "shardline/commands/command.h"
#include "shardline/dataset/verify.h"

namespace shardline::commands {

inline constexpr const char* kDatasetOrFiles =
    "A packed dataset, or any TFRecord files or 'PATTERN*'";

// Empty when `paths` is one dataset, or something that dataset::Open will say is none.
std::vector<storage::ObjectInfo> RecordFilesAmong(storage::Storage& storage,
                                                  const std::vector<std::string>& paths);

// Reads them, and says what they hold. It is a failure if any is damaged.
Outcome ExamineRecordFiles(const Context& context, const std::vector<storage::ObjectInfo>& files,
                           const dataset::VerifyOptions& options);

}  // namespace shardline::commands
