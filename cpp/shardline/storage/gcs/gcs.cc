#include "shardline/storage/gcs/gcs.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/storage/gcs/http/api.h"
#include "shardline/storage/gcs/http/client.h"
#include "shardline/storage/gcs/reader.h"
#include "shardline/storage/gcs/upload.h"

namespace shardline::storage::gcs {
namespace {

struct ListReply {
  ListPage page;
  std::string next_token;
};

ListReply ParseListReply(const Location& location, const Json& json) {
  ListReply reply{.next_token = json.value("nextPageToken", "")};
  if (const auto items = json.find("items"); items != json.end()) {
    for (const Json& item : *items) reply.page.objects.push_back(ParseObject(location, item));
  }
  for (const std::string& name : json.value("prefixes", std::vector<std::string>())) {
    reply.page.folders.push_back(location.Root() + name);
  }
  return reply;
}

// Our bounds are any bytes, but the service takes only what could start a name.
std::string_view SendablePart(std::string_view name) {
  constexpr std::size_t kLongestBound = 1024;
  name = name.substr(0, std::min(kLongestBound, name.find_first_of(std::string_view("\r\n\0", 3))));
  while (!IsUtf8(name)) name.remove_suffix(1);
  return name;
}

// A long listing fetches each page while the caller works on the one before.
// Leaves out folder placeholders.
class BucketListing final : public Listing {
 public:
  BucketListing(Client& client, Reader& reader, ListRequest request)
      : client_(client),
        reader_(reader),
        request_(std::move(request)),
        location_(Locate(request_.prefix)) {
    const std::string first = std::max(request_.start, location_.Root() + location_.name);
    if (first.starts_with(request_.prefix) && BeforeEnd(first)) token_ = "";
  }

  std::optional<ListPage> Next() override {
    if (token_) FetchPage();
    if (!pending_.valid()) return std::nullopt;
    auto [page, next_token] = pending_.get();
    const bool passed_end = !page.objects.empty() && !BeforeEnd(page.objects.back().path);
    if (!next_token.empty() && !passed_end) token_ = std::move(next_token);
    // Many callers want only the first page, and each page is billed.
    if (++pages_ > 1 && token_) FetchPage();

    std::erase_if(page.objects, [&](const ObjectInfo& object) {
      return object.path.ends_with('/') || object.path < request_.start || !Wanted(object.path);
    });
    // Some servers repeat a folder on later pages.
    std::erase_if(page.folders, [&](const std::string& folder) {
      return folder <= last_folder_ || !Wanted(folder) ||
             (folder < request_.start && !request_.start.starts_with(folder));
    });
    if (!page.folders.empty()) last_folder_ = page.folders.back();
    reader_.MeasureGzipped(page.objects);
    return std::move(page);
  }

 private:
  bool BeforeEnd(const std::string& path) const {
    return request_.end.empty() || path < request_.end;
  }

  bool Wanted(const std::string& path) const {
    return path.starts_with(request_.prefix) && BeforeEnd(path);
  }

  // Empty for a bound outside this bucket.
  std::string_view NameIn(std::string_view path) const {
    const std::string root = location_.Root();
    return path.starts_with(root) ? path.substr(root.size()) : std::string_view();
  }

  // Where a bound cannot be sent, this asks for more than is wanted.
  void FetchPage() {
    constexpr std::size_t kLargestPage = 1000;
    std::string target = location_.Collection();
    AddParameter(target, "prefix", SendablePart(location_.name));
    AddParameter(target, "delimiter", request_.recursive ? "" : "/");
    AddParameter(target, "startOffset", SendablePart(NameIn(request_.start)));
    if (const std::string_view end = NameIn(request_.end); SendablePart(end) == end) {
      AddParameter(target, "endOffset", end);
    }
    AddParameter(target, "maxResults",
                 std::to_string(std::clamp<std::size_t>(request_.page_size, 1, kLargestPage)));
    AddParameter(target, "fields", fmt::format("items({}),prefixes,nextPageToken", kObjectFields));
    AddParameter(target, "prettyPrint", "false");
    AddParameter(target, "pageToken", *std::exchange(token_, std::nullopt));
    pending_ = client_.Send(
        {.action = Action::kList, .path = request_.prefix, .target = std::move(target)},
        [location = location_](const Request& sent, Response&& response) {
          return ReadReply(sent, response,
                           [&](const Json& json) { return ParseListReply(location, json); });
        });
  }

  Client& client_;
  Reader& reader_;
  const ListRequest request_;
  const Location location_;
  std::optional<std::string> token_;  // Of the page to ask for next; empty for the first.
  std::future<ListReply> pending_;
  std::size_t pages_ = 0;
  std::string last_folder_;
};

class CloudStorage final : public Storage {
 public:
  explicit CloudStorage(Settings settings) : client_(std::move(settings)) {}

  ~CloudStorage() override { client_.Close(); }

  std::unique_ptr<Listing> List(const ListRequest& request) override {
    return std::make_unique<BucketListing>(client_, reader_, request);
  }

  std::optional<ObjectInfo> Stat(const std::string& path) override { return reader_.Stat(path); }

  std::future<std::string> Read(const ReadRequest& request) override {
    return reader_.Read(request);
  }

  std::unique_ptr<Writer> Create(const std::string& path) override {
    return StartUpload(client_, *this, path, /*replaces=*/false, /*version=*/"");
  }

  std::unique_ptr<Writer> Replace(const std::string& path,
                                  const std::optional<std::string>& version) override {
    return StartUpload(client_, *this, path, /*replaces=*/true, version);
  }

  // A large object may take several requests.
  void Copy(const std::string& from, const std::string& to) override {
    const std::string target = Locate(to).Object().substr(std::string_view("/storage/v1").size());
    std::string token;
    do {
      Request request{.action = Action::kWrite,
                      .path = to,
                      .method = "POST",
                      .target = Locate(from).Object() + "/rewriteTo" + target};
      AddParameter(request.target, "rewriteToken", token);
      token =
          client_
              .Send(request,
                    [](const Request& sent, Response&& response) {
                      return ReadReply(sent, response, [](const Json& reply) {
                        return reply.at("done") ? "" : reply.at("rewriteToken").get<std::string>();
                      });
                    })
              .get();
    } while (!token.empty());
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
