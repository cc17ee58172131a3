#pragma once

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <utility>

#include "shardline/storage/gcs/http.h"
#include "shardline/storage/gcs/settings.h"

namespace shardline::storage::gcs {

// Runs requests on one thread, which also signs, paces, times and retries them. Thread-safe.
class Client {
 public:
  explicit Client(Settings settings);
  ~Client();

  const Settings& settings() const { return settings_; }

  // The future holds `parse(request, response)`. That runs on the client's thread, so it must be
  // quick; it sees no 401 and no status that may pass, and throws kTransient to ask for a retry.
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
  struct Call {
    Request request;
    std::function<void(const Request&, Response&&)> succeed;
    std::function<void(const std::exception_ptr&)> fail;
  };
  class Loop;

  void Submit(Call call);

  const Settings settings_;
  const std::unique_ptr<Loop> loop_;
};

}  // namespace shardline::storage::gcs
