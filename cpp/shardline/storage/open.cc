#include "shardline/storage/open.h"

#include <mutex>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/gcs/gcs.h"
#include "shardline/storage/local/local.h"
#include "shardline/storage/paths/path.h"

namespace shardline::storage {
namespace {

class Router final : public Storage {
 public:
  explicit Router(OpenOptions options) : options_(std::move(options)) {}

  std::unique_ptr<Listing> List(const ListRequest& request) override {
    return For(request.prefix).List(request);
  }
  std::optional<ObjectInfo> Stat(const std::string& path) override { return For(path).Stat(path); }
  std::future<std::string> Read(const ReadRequest& request) override {
    return For(request.path).Read(request);
  }
  std::unique_ptr<Writer> Create(const std::string& path) override {
    return For(path).Create(path);
  }
  std::unique_ptr<Writer> Replace(const std::string& path,
                                  const std::optional<std::string>& version) override {
    return For(path).Replace(path, version);
  }
  void Copy(const std::string& from, const std::string& to) override { For(to).Copy(from, to); }
  void Delete(const std::string& path) override { For(path).Delete(path); }
  void DeleteVersion(const std::string& path, const std::string& version) override {
    For(path).DeleteVersion(path, version);
  }

 private:
  Storage& For(std::string_view path) {
    if (options_.stop.stop_requested()) {
      throw Error(ErrorKind::kCancelled, "the storage was closed");
    }
    if (Scheme(path) == "gs") return Cloud();
    RequireNoNul(path);
    if (Scheme(path).empty()) return *local_;
    throw Error(ErrorKind::kUsage,
                "{}: Shardline cannot reach {}:// paths; use a local folder or gs://",
                Printable(path), Scheme(path));
  }

  Storage& Cloud() {
    const std::scoped_lock lock(mutex_);
    if (!cloud_) cloud_ = gcs::OpenCloudStorage(gcs::SettingsFromEnvironment(options_));
    return *cloud_;
  }

  const OpenOptions options_;
  const std::unique_ptr<Storage> local_ = OpenLocal();
  std::mutex mutex_;
  std::unique_ptr<Storage> cloud_;
};

}  // namespace

std::unique_ptr<Storage> Open(const OpenOptions& options) {
  return std::make_unique<Router>(options);
}

}  // namespace shardline::storage
