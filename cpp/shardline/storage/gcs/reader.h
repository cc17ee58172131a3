#pragma once

#include <deque>
#include <future>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "shardline/base/threads/thread_pool.h"
#include "shardline/storage/gcs/http/client.h"
#include "shardline/storage/storage.h"

namespace shardline::storage::gcs {

struct Download;

// Shows objects as their owners think of them: a gzip-encoded one has the size and the ranges of
// its inflated content, and a missing one is told from a missing bucket. Thread-safe.
// Close the client before destroying the reader.
class Reader {
 public:
  explicit Reader(Client& client) : client_(client) {}

  std::optional<ObjectInfo> Stat(const std::string& path);
  std::future<std::string> Read(const ReadRequest& read);

  // Gives each gzip-encoded object its inflated size, which only reading it can tell.
  void MeasureGzipped(std::span<ObjectInfo> objects);

  // Throws unless the bucket exists, given the body of a 404 about `path`.
  void RequireBucket(Action action, const std::string& path, std::string_view reply);

 private:
  struct Inflated {
    std::string path;
    std::string version;
    std::shared_future<std::string> content;
  };

  std::optional<ObjectInfo> Describe(const std::string& path);
  std::string Finish(const ReadRequest& read, Download download);
  std::string PartOf(const std::shared_future<std::string>& content, const ReadRequest& read);
  std::shared_future<std::string> WholeGzipped(const ReadRequest& read);

  Client& client_;
  std::mutex mutex_;
  std::set<std::string> known_buckets_;
  std::deque<Inflated> recent_;  // So that reading one in blocks fetches it once.

  // For what would hold up the client's thread: inflating, and waiting for a further request.
  ThreadPool helpers_{4};
};

}  // namespace shardline::storage::gcs
