#include "shardline/storage/gcs/http/connections.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <new>
#include <span>

#include "shardline/base/error.h"

namespace shardline::storage::gcs {
namespace {

void Watch(const FileDescriptor& epoll, int fd, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = fd}};
  if (epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
    epoll_ctl(epoll.get(), EPOLL_CTL_MOD, fd, &event);
  }
}

}  // namespace

std::size_t MostConnections() {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<rlim_t>(files.rlim_cur / 4, 8, 512);
}

Connections::Connections(std::size_t capacity)
    : capacity_(capacity),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (initialised == CURLE_OK) multi_.reset(curl_multi_init());
  if (!epoll_ || !wake_ || !multi_) {
    throw Error(ErrorKind::kEnvironment,
                "cannot set up connections to Cloud Storage; check the limit on open files");
  }
  Watch(epoll_, wake_.get(), EPOLLIN);
  curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, static_cast<long>(capacity_));
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, &WatchSocket);
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, &SetTimer);
  curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
}

void Connections::Add(CURL* handle) {
  if (curl_multi_add_handle(multi_.get(), handle) != CURLM_OK) throw std::bad_alloc();
}

void Connections::Remove(CURL* handle) { curl_multi_remove_handle(multi_.get(), handle); }

void Connections::Wake() { eventfd_write(wake_.get(), 1); }

std::vector<Connections::Ended> Connections::Poll(Clock::time_point deadline) {
  const auto wait =
      std::chrono::ceil<std::chrono::milliseconds>(std::min(deadline, timer_) - Clock::now());
  std::array<epoll_event, 128> events;
  const int ready = epoll_wait(epoll_.get(), events.data(), events.size(),
                               static_cast<int>(std::clamp<std::int64_t>(wait.count(), 0, 60'000)));
  int count = 0;
  for (const epoll_event& event : std::span(events).first(std::max(ready, 0))) {
    if (event.data.fd == wake_.get()) {
      eventfd_t ignored = 0;
      eventfd_read(wake_.get(), &ignored);
      continue;
    }
    // libcurl learns of an error or a hang-up by reading.
    const int flags =
        ((event.events & (EPOLLIN | EPOLLERR | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
        ((event.events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0);
    curl_multi_socket_action(multi_.get(), event.data.fd, flags, &count);
  }
  if (timer_ <= Clock::now()) {
    // Some versions do not set the timer again when it fires a little early.
    long left = -1;
    curl_multi_socket_action(multi_.get(), CURL_SOCKET_TIMEOUT, 0, &count);
    curl_multi_timeout(multi_.get(), &left);
    SetTimer(multi_.get(), left, this);
  }

  std::vector<Ended> ended;
  while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
    if (message->msg == CURLMSG_DONE) ended.push_back({message->easy_handle, message->data.result});
  }
  return ended;
}

int Connections::WatchSocket(CURL* /*handle*/, curl_socket_t socket, int what, void* self,
                             void* /*unused*/) {
  const FileDescriptor& epoll = static_cast<Connections*>(self)->epoll_;
  if (what == CURL_POLL_REMOVE) {
    epoll_ctl(epoll.get(), EPOLL_CTL_DEL, socket, nullptr);
  } else {
    Watch(epoll, socket,
          ((what & CURL_POLL_IN) != 0 ? std::uint32_t{EPOLLIN} : 0) |
              ((what & CURL_POLL_OUT) != 0 ? std::uint32_t{EPOLLOUT} : 0));
  }
  return 0;
}

int Connections::SetTimer(CURLM* /*multi*/, long milliseconds, void* self) {
  static_cast<Connections*>(self)->timer_ =
      milliseconds < 0 ? Clock::time_point::max()
                       : Clock::now() + std::chrono::milliseconds(milliseconds);
  return 0;
}

}  // namespace shardline::storage::gcs
