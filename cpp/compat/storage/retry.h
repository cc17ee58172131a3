#pragma once

#include <memory>
#include <utility>

#include "shardline/storage/retry.h"
#include "shardline/storage/storage.h"

namespace shardline::storage {

class RetryingStorage final : public Storage {
 public:
  RetryingStorage(std::unique_ptr<Storage> inner, const RetryPolicy& policy)
      : inner_(std::move(inner)), policy_(policy) {}

  std::unique_ptr<Listing> List(const ListRequest& request) override {
    return inner_->List(request);
  }

  std::optional<ObjectInfo> Stat(const std::string& path) override {
    return Retry(policy_, [&] { return inner_->Stat(path); });
  }

  std::future<std::string> Read(const ReadRequest& request) override {
    return std::async(
        std::launch::deferred, [this, request, first = inner_->Read(request)]() mutable {
          return Retry(policy_,
                       [&] { return first.valid() ? first.get() : inner_->Read(request).get(); });
        });
  }

  std::unique_ptr<Writer> Create(const std::string& path) override { return inner_->Create(path); }

  void Delete(const std::string& path) override {
    Retry(policy_, [&] { inner_->Delete(path); });
  }

  void DeleteVersion(const std::string& path, const std::string& version) override {
    Retry(policy_, [&] { inner_->DeleteVersion(path, version); });
  }

 private:
  const std::unique_ptr<Storage> inner_;
  const RetryPolicy policy_;
};

// Repeats a Stat, Read or Delete that fails with kTransient, waiting on the caller's thread.
// A read's future is therefore deferred, and cannot be polled. A failed listing or write passes
// through, as only its owner can start it again.
inline std::unique_ptr<Storage> WithRetries(std::unique_ptr<Storage> inner,
                                            const RetryPolicy& policy = {}) {
  return std::make_unique<RetryingStorage>(std::move(inner), policy);
}

}  // namespace shardline::storage
