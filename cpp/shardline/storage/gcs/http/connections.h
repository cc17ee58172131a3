#pragma once

#include <curl/curl.h>

#include <memory>
#include <vector>

#include "shardline/storage/gcs/settings.h"
#include "shardline/storage/local/posix.h"

namespace shardline::storage::gcs {

// A quarter of the file descriptors, as a name lookup takes two more and we are not alone.
std::size_t MostConnections();

// libcurl's multi interface on epoll, so that the work follows the sockets that are ready and
// not the number open. Connections are kept for the next transfer. Only Wake is thread-safe.
class Connections {
 public:
  struct Ended {
    CURL* handle;
    CURLcode result;
  };

  explicit Connections(std::size_t capacity);
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;

  // How many transfers to run at once.
  std::size_t capacity() const { return capacity_; }

  void Add(CURL* handle);
  void Remove(CURL* handle);

  // Moves bytes, waiting for some until `deadline` or a Wake.
  std::vector<Ended> Poll(Clock::time_point deadline);
  void Wake();

 private:
  static int WatchSocket(CURL* handle, curl_socket_t socket, int what, void* self, void* unused);
  static int SetTimer(CURLM* multi, long milliseconds, void* self);

  const std::size_t capacity_;
  const FileDescriptor epoll_;
  const FileDescriptor wake_;
  Clock::time_point timer_ = Clock::time_point::max();
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{nullptr, curl_multi_cleanup};
};

}  // namespace shardline::storage::gcs
