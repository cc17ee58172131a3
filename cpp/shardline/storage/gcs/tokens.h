#pragma once

#include <memory>
#include <stop_token>
#include <string>

namespace shardline::storage::gcs {

struct Token {
  // Empty when this machine has no credentials, which is enough for a public bucket.
  std::string secret;
  std::string why_empty = {};
};

// The process's access token. Asks a helper process, and waits for it, when there is none yet,
// when it is about to expire, or when it is still the one that the service has `refused`.
// Thread-safe. No error holds a token.
std::shared_ptr<const Token> CurrentToken(const std::stop_token& stop,
                                          const std::shared_ptr<const Token>& refused = nullptr);

}  // namespace shardline::storage::gcs
