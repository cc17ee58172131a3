#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace shardline::storage::gcs {

enum class Action : std::uint8_t { kList, kRead, kWrite, kDelete };

struct Request {
  // What it is for, in messages.
  Action action;
  std::string path;

  std::string method = "GET";
  std::string target;  // What follows the endpoint in the URL. May be a secret.
  std::vector<std::string> headers = {};
  std::string_view body = {};
  std::shared_ptr<const std::string> body_owner = {};

  // If false, a kTransient failure goes to the caller, who knows how to go on from it.
  bool repeatable = true;
  std::chrono::milliseconds delay = {};

  bool is_bulk = false;  // Whether decrypting the reply is work enough to share among threads.
  std::shared_ptr<std::string> memory = {};  // The reply's body may take it over.
};

struct Response {
  int status = 0;
  // Names are in lower case. The values of a repeated header are joined by commas.
  std::map<std::string, std::string, std::less<>> headers;
  std::string body;

  // Empty if absent.
  std::string_view Header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

}  // namespace shardline::storage::gcs
