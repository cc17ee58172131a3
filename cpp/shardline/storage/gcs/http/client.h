#pragma once

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "shardline/storage/gcs/http/api.h"
#include "shardline/storage/gcs/settings.h"

namespace shardline::storage::gcs {

// Runs requests on one thread, which also signs, paces, times and retries them. Bulk reads take
// turns on further threads, since one can decrypt for only a few cores. Thread-safe.
class Client {
 public:
  // Both functions run on a thread of the client's, so they must be quick. `succeed` sees no 401
  // and no status that may pass. If it throws, that is the attempt's failure: kTransient asks for
  // a retry.
  struct Call {
    Request request;
    std::function<void(const Request&, Response&&)> succeed;
    std::function<void(const std::exception_ptr&)> fail;
  };

  explicit Client(Settings settings);
  ~Client();

  const Settings& settings() const { return settings_; }

  void Submit(Call call);

  // A call whose future holds `parse(request, response)`.
  template <typename Parse>
  auto Send(Request request, Parse parse) {
    auto promise = std::make_shared<std::promise<decltype(parse(request, Response()))>>();
    auto future = promise->get_future();
    Submit({std::move(request),
            [promise, parse = std::move(parse)](const Request& sent, Response&& response) {
              promise->set_value(parse(sent, std::move(response)));
            },
            [promise](const std::exception_ptr& failure) { promise->set_exception(failure); }});
    return future;
  }

  std::future<Response> Send(Request request) {
    return Send(std::move(request),
                [](const Request& /*sent*/, Response&& response) { return std::move(response); });
  }

  // Ends every request, and any sent later, with kCancelled.
  void Close();

 private:
  struct Service;
  class Loop;

  static constexpr std::size_t kMostBulkLoops = 32;
  static constexpr std::size_t kBulkConnections = 4;  // For each.

  Loop& LoopFor(const Request& request);

  const Settings settings_;
  const std::unique_ptr<Service> service_;
  const std::unique_ptr<Loop> main_;
  std::mutex mutex_;                         // Guards the rest.
  std::vector<std::unique_ptr<Loop>> bulk_;  // Each starts when it is first needed.
  std::size_t turn_ = 0;
  bool closed_ = false;
};

}  // namespace shardline::storage::gcs
