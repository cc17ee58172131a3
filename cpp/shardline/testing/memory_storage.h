#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/hash.h"
#include "shardline/storage/objects.h"

namespace shardline::storage {

struct MemoryObject {
  ObjectInfo info;
  std::string bytes;
};

struct MemoryBucket {
  std::mutex mutex;
  std::map<std::string, MemoryObject> objects;
  std::uint64_t generation = 0;
};

class MemoryListing final : public Listing {
 public:
  MemoryListing(MemoryBucket& bucket, const ListRequest& request)
      : bucket_(bucket), request_(request), next_(std::max(request.prefix, request.start)) {}

  std::optional<ListPage> Next() override {
    const std::scoped_lock lock(bucket_.mutex);
    ListPage page;
    while (page.objects.size() + page.folders.size() < request_.page_size) {
      const auto found = bucket_.objects.lower_bound(next_);
      if (found == bucket_.objects.end()) break;
      const std::string& path = found->first;
      if (!path.starts_with(request_.prefix)) break;
      if (!request_.end.empty() && path >= request_.end) break;
      const std::size_t slash = path.find('/', request_.prefix.size());
      if (request_.recursive || slash == std::string::npos) {
        page.objects.push_back(found->second.info);
        next_ = path + '\0';
      } else {
        page.folders.push_back(path.substr(0, slash + 1));
        next_ = path.substr(0, slash) + static_cast<char>('/' + 1);
      }
    }
    if (page.objects.empty() && page.folders.empty()) return std::nullopt;
    return page;
  }

 private:
  MemoryBucket& bucket_;
  const ListRequest request_;
  std::string next_;
};

class MemoryWriter final : public Writer {
 public:
  MemoryWriter(MemoryBucket& bucket, std::string path) : bucket_(bucket), path_(std::move(path)) {}

  void Append(std::string_view bytes) override { bytes_ += bytes; }

  ObjectInfo Publish() override {
    const std::scoped_lock lock(bucket_.mutex);
    const ObjectInfo info{path_, bytes_.size(), std::to_string(++bucket_.generation),
                          Crc32c(bytes_)};
    const MemoryObject& object = bucket_.objects.try_emplace(path_, info, bytes_).first->second;
    if (object.bytes != bytes_) throw AlreadyExistsError(path_);
    return object.info;
  }

 private:
  MemoryBucket& bucket_;
  const std::string path_;
  std::string bytes_;
};

class MemoryStorage final : public Storage {
 public:
  std::unique_ptr<Listing> List(const ListRequest& request) override {
    return std::make_unique<MemoryListing>(bucket_, request);
  }

  std::optional<ObjectInfo> Stat(const std::string& path) override {
    const std::scoped_lock lock(bucket_.mutex);
    const auto found = bucket_.objects.find(path);
    if (found == bucket_.objects.end()) return std::nullopt;
    return found->second.info;
  }

  std::future<std::string> Read(const ReadRequest& request) override {
    std::packaged_task<std::string()> task([&] { return ReadNow(request); });
    task();
    return task.get_future();
  }

  std::unique_ptr<Writer> Create(const std::string& path) override {
    return std::make_unique<MemoryWriter>(bucket_, path);
  }

  void Delete(const std::string& path) override {
    const std::scoped_lock lock(bucket_.mutex);
    bucket_.objects.erase(path);
  }

  void DeleteVersion(const std::string& path, const std::string& version) override {
    const std::scoped_lock lock(bucket_.mutex);
    const auto found = bucket_.objects.find(path);
    if (found == bucket_.objects.end() || found->second.info.version != version) return;
    bucket_.objects.erase(found);
  }

 private:
  std::string ReadNow(const ReadRequest& request) {
    const std::scoped_lock lock(bucket_.mutex);
    const auto found = bucket_.objects.find(request.path);
    if (found == bucket_.objects.end()) {
      throw Error(ErrorKind::kNotFound, "cannot read {}: no such object", request.path);
    }
    const auto& [info, bytes] = found->second;
    if (!request.version.empty() && request.version != info.version) {
      throw ChangedError(request.path);
    }
    return bytes.substr(std::min(request.offset, info.size), request.length.value_or(info.size));
  }

  MemoryBucket bucket_;
};

// A private, empty store that behaves like a bucket. Any path will do.
inline std::unique_ptr<Storage> OpenMemory() { return std::make_unique<MemoryStorage>(); }

}  // namespace shardline::storage
