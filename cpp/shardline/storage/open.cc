#include "shardline/storage/open.h"

#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/storage/local.h"
#include "shardline/storage/path.h"
#include "shardline/storage/retry.h"

namespace shardline::storage {
namespace {

class Router final : public Storage {
 public:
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
  void Delete(const std::string& path) override { For(path).Delete(path); }

 private:
  Storage& For(std::string_view path) {
    if (Scheme(path).empty()) return *local_;
    throw Error(ErrorKind::kUsage, "{}: Shardline cannot reach {}:// paths; use a local folder",
                Printable(path), Scheme(path));
  }

  const std::unique_ptr<Storage> local_ = WithRetries(OpenLocal());
};

}  // namespace

std::unique_ptr<Storage> Open(const OpenOptions& /*options*/) { return std::make_unique<Router>(); }

}  // namespace shardline::storage
