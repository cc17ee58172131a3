#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "shardline/base/progress.h"
#include "shardline/source/archives/reader.h"
#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// A store in which each archive that the options name is a folder, as in photos.zip/cat/1.jpg, so
// that every kind of source can lie in one. It holds their members' names, and only reads.
class ArchiveView final : public storage::Storage {
 public:
  struct File {
    const storage::ObjectInfo* archive;
    Member member;
    std::string version = {};  // Known if the member has an offset, and is not damaged.
    std::string start = {};    // Its first bytes, if it is compressed and its name says nothing.
    std::optional<std::uint32_t> crc32c = {};  // Known if the version is.
  };

  // Reads the archives through, unless another view of them is open, as it is during trials.
  ArchiveView(storage::Storage& outer, const Options& options, Progress* progress = nullptr);

  bool empty() const { return mounts_.empty(); }
  std::uint64_t Files() const;
  bool Holds(const std::string& path) const { return MountOf(path) != nullptr; }
  const File* Find(const std::string& path) const;

  // The folder that a source stands for. An archive that holds one folder of its own name is that.
  std::string Enter(const std::string& path, const std::string& layout) const;

  std::unique_ptr<storage::Listing> List(const storage::ListRequest& request) override;
  std::optional<storage::ObjectInfo> Stat(const std::string& path) override;
  std::future<std::string> Read(const storage::ReadRequest& request) override;
  std::unique_ptr<storage::Writer> Create(const std::string& path) override;
  void Delete(const std::string& path) override;

 private:
  struct Mount {
    std::string folder;
    std::vector<storage::ObjectInfo> archives;
    ArchiveReading reading;
    std::vector<File> files = {};  // In order of name.
  };
  class Pages;

  std::shared_ptr<const Mount> Open(Mount mount, Progress* progress);
  void Index(Mount& mount, Progress* progress);
  void RefuseInnerArchives(const std::string& place, const Options& options) const;
  const Mount* MountOf(const std::string& path) const;
  std::string ReadFile(const File& file, std::uint64_t offset, std::uint64_t length);

  storage::Storage& outer_;
  std::map<std::string, std::shared_ptr<const Mount>> mounts_;
  std::mutex mutex_;
  std::map<const File*, std::string> inflated_;  // Label files, which are read more than once.
};

}  // namespace shardline::source
