#include "shardline/storage/retry.h"

#include <algorithm>
#include <random>
#include <utility>

#include "shardline/base/random.h"

namespace shardline::storage {
namespace {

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

}  // namespace

std::chrono::milliseconds Backoff::After(const Error& failure) {
  if (failure.kind() != ErrorKind::kTransient) throw failure;
  if (++failures_ >= policy_.attempts) {
    throw Error(ErrorKind::kIo, "{} (tried {} times)", failure.what(), failures_);
  }
  const std::chrono::milliseconds ceiling =
      std::min(policy_.longest_delay, policy_.first_delay * (1 << std::min(failures_ - 1, 20)));
  const double jitter = Random{std::random_device()()}.Uniform(0.5, 1);
  return std::chrono::duration_cast<std::chrono::milliseconds>(ceiling * jitter);
}

std::unique_ptr<Storage> WithRetries(std::unique_ptr<Storage> inner, const RetryPolicy& policy) {
  return std::make_unique<RetryingStorage>(std::move(inner), policy);
}

}  // namespace shardline::storage
