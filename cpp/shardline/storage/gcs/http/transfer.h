#pragma once

#include <curl/curl.h>

#include <array>
#include <exception>
#include <memory>
#include <string_view>

#include "shardline/storage/gcs/http/api.h"
#include "shardline/storage/gcs/settings.h"

namespace shardline::storage::gcs {

// One attempt at a request, as a libcurl easy handle. `request` must outlive it.
class Transfer {
 public:
  Transfer(const Settings& settings, const Request& request, std::string_view token);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  CURL* handle() const { return handle_.get(); }

  // How long it has made no headway, as far as calls to this function have seen.
  Clock::duration IdleFor(Clock::time_point now);

  // The response, given how libcurl ended the transfer. Throws if there is none.
  Response Finish(CURLcode result);

 private:
  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(handle(), option, value);
  }
  void SetConnection();
  void SetMessage(std::string_view token);

  template <void (Transfer::*Take)(std::string_view)>
  static std::size_t Receive(char* data, std::size_t size, std::size_t count, void* self);
  void TakeHeader(std::string_view line);
  void TakeBody(std::string_view bytes);

  const Settings& settings_;
  const Request& request_;
  std::string_view unsent_;
  Response response_;
  std::exception_ptr failure_;
  curl_off_t moved_ = 0;
  Clock::time_point moved_at_;
  std::array<char, CURL_ERROR_SIZE> error_text_ = {};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  const std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace shardline::storage::gcs
