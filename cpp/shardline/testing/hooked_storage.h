#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "shardline/storage/storage.h"

namespace shardline {

// Calls a hook before each operation, and again after a publish. The hook may count, meddle or
// throw. Operations: list, stat, read, create, append, publish, published, delete.
class HookedStorage final : public storage::Storage {
 public:
  using Hook = std::function<void(std::string_view operation, const std::string& path)>;

  HookedStorage(storage::Storage& inner, Hook hook) : inner_(inner), hook_(std::move(hook)) {}

  std::unique_ptr<storage::Listing> List(const storage::ListRequest& request) override {
    hook_("list", request.prefix);
    return inner_.List(request);
  }

  std::optional<storage::ObjectInfo> Stat(const std::string& path) override {
    hook_("stat", path);
    return inner_.Stat(path);
  }

  std::future<std::string> Read(const storage::ReadRequest& request) override {
    try {
      hook_("read", request.path);
    } catch (...) {
      std::promise<std::string> failed;
      failed.set_exception(std::current_exception());
      return failed.get_future();
    }
    return inner_.Read(request);
  }

  std::unique_ptr<storage::Writer> Create(const std::string& path) override {
    hook_("create", path);
    return std::make_unique<HookedWriter>(inner_.Create(path), path, hook_);
  }

  std::unique_ptr<storage::Writer> Replace(const std::string& path,
                                           const std::optional<std::string>& version) override {
    hook_("create", path);
    return std::make_unique<HookedWriter>(inner_.Replace(path, version), path, hook_);
  }

  void Delete(const std::string& path) override {
    hook_("delete", path);
    inner_.Delete(path);
  }

  void DeleteVersion(const std::string& path, const std::string& version) override {
    hook_("delete", path);
    inner_.DeleteVersion(path, version);
  }

 private:
  struct HookedWriter final : storage::Writer {
    HookedWriter(std::unique_ptr<Writer> inner, std::string path, const Hook& hook)
        : inner(std::move(inner)), path(std::move(path)), hook(hook) {}

    void Append(std::string_view bytes) override {
      hook("append", path);
      inner->Append(bytes);
    }

    storage::ObjectInfo Publish() override {
      hook("publish", path);
      storage::ObjectInfo object = inner->Publish();
      hook("published", path);
      return object;
    }

    std::unique_ptr<Writer> inner;
    std::string path;
    const Hook& hook;
  };

  storage::Storage& inner_;
  const Hook hook_;
};

}  // namespace shardline
