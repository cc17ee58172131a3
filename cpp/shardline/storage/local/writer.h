#pragma once

#include <memory>
#include <optional>
#include <string>

#include "shardline/storage/local/posix.h"
#include "shardline/storage/storage.h"

namespace shardline::storage {

// A file that has no name until it is whole, so that a killed process leaves nothing. Where the
// file system cannot do that, it has a scratch name. Makes missing folders.
class Draft {
 public:
  explicit Draft(std::string path);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  int descriptor() const { return file_.get(); }
  // A path that opens it meanwhile.
  std::string Address() const;

  // These sync it and give it its name. Link returns 0, or the errno value of the failure.
  int Link();
  void Replace();

 private:
  void SyncContent() const;
  void SyncName() const;

  const std::string path_;
  const std::string folder_;
  std::string scratch_;
  FileDescriptor file_;
};

// A new path beside `path`, for what is not yet whole.
std::string ScratchBeside(const std::string& path);

// Removes those beside `path` whose process, on this machine, has ended.
void SweepScratchBeside(const std::string& path);

// Makes `to` another name of the file `from`, in one step. False if the file system cannot.
bool LinkLocal(const std::string& from, const std::string& to);

// Puts the folder `scratch` in the place of `folder`, and deletes what was there. It takes one step
// where the file system allows.
void ReplaceLocalFolder(const std::string& scratch, const std::string& folder);

// Storage::Create or Storage::Replace, through a Draft. `storage` reads whatever is at `path`.
std::unique_ptr<Writer> WriteLocal(Storage& storage, const std::string& path, bool replaces,
                                   const std::optional<std::string>& version = {});

}  // namespace shardline::storage
