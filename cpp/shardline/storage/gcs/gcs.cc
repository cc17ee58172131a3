#include "shardline/storage/gcs/gcs.h"

#include <utility>

#include "shardline/storage/gcs/http/api.h"
#include "shardline/storage/gcs/http/client.h"
#include "shardline/storage/gcs/http/failure.h"
#include "shardline/storage/gcs/listing.h"
#include "shardline/storage/gcs/reading/reader.h"
#include "shardline/storage/gcs/upload.h"

namespace shardline::storage::gcs {
namespace {

class CloudStorage final : public Storage {
 public:
  explicit CloudStorage(Settings settings) : client_(std::move(settings)) {}

  ~CloudStorage() override { client_.Close(); }

  std::unique_ptr<Listing> List(const ListRequest& request) override {
    return ListBucket(client_, reader_, request);
  }

  std::optional<ObjectInfo> Stat(const std::string& path) override { return reader_.Stat(path); }

  std::future<std::string> Read(const ReadRequest& request) override {
    return reader_.Read(request);
  }

  std::unique_ptr<Writer> Create(const std::string& path) override {
    return StartUpload(client_, *this, path);
  }

  std::unique_ptr<Writer> Replace(const std::string& path,
                                  const std::optional<std::string>& version) override {
    return StartReplacing(client_, *this, path, version);
  }

  void Delete(const std::string& path) override { DeleteGeneration(path, ""); }

  void DeleteVersion(const std::string& path, const std::string& version) override {
    // The look is for emulators: fake-gcs-server ignores a delete's condition.
    const std::optional<ObjectInfo> object = Stat(path);
    if (!object || object->version != version) return;
    DeleteGeneration(path, Revision::Parse(version).generation);
  }

 private:
  // Any generation, if it is empty.
  void DeleteGeneration(const std::string& path, std::string_view generation) {
    const Location location = Locate(path);
    if (!location.CanExist()) return;
    Request request{
        .action = Action::kDelete, .path = path, .method = "DELETE", .target = location.Object()};
    AddParameter(request.target, "ifGenerationMatch", generation);
    const Response response = client_.Send(request).get();
    if (response.status == 412 && !generation.empty()) return;
    if (response.status == 404) return reader_.RequireBucket(request.action, path, response.body);
    if (response.status != 200 && response.status != 204) throw Refusal(request, response);
  }

  Client client_;
  Reader reader_{client_};
};

}  // namespace

std::unique_ptr<Storage> OpenCloudStorage(Settings settings) {
  return std::make_unique<CloudStorage>(std::move(settings));
}

}  // namespace shardline::storage::gcs
