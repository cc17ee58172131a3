#include "shardline/storage/gcs/http/failure.h"

#include <array>
#include <string>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/gcs/http/api.h"

namespace shardline::storage::gcs {
namespace {

struct ActionWords {
  std::string_view verb;
  std::string_view permission;
  std::string_view role;
};

const ActionWords& WordsFor(Action action) {
  static constexpr std::array<ActionWords, 4> kWords = {{
      {"list", "storage.objects.list", "roles/storage.objectViewer"},
      {"read", "storage.objects.get", "roles/storage.objectViewer"},
      {"write", "storage.objects.create", "roles/storage.objectUser"},
      {"delete", "storage.objects.delete", "roles/storage.objectUser"},
  }};
  return kWords.at(static_cast<std::size_t>(action));
}

// Metadata requests are refused in JSON, and downloads in plain text.
std::string ServerMessage(const Response& response) {
  constexpr std::size_t kLongestMessage = 500;
  std::string message = response.body;
  try {
    message = ReadJson(response.body, "", [](const Json& reply) {
      return reply.at("error").at("message").get<std::string>();
    });
  } catch (const Error&) {
    if (message.starts_with('<')) message.clear();  // A proxy's web page.
  }
  std::string_view text = TrimSpace(std::string_view(message).substr(0, kLongestMessage));
  if (text.ends_with('.')) text.remove_suffix(1);
  return Printable(text);
}

}  // namespace

Error Failure(ErrorKind kind, Action action, std::string_view path, std::string_view cause) {
  return {kind, "cannot {} {}: {}", WordsFor(action).verb, Printable(path), cause};
}

Error Refusal(const Request& request, const Response& response) {
  const std::string message = ServerMessage(response);
  const std::string answer = fmt::format("Cloud Storage answered {}{}", response.status,
                                         message.empty() ? "" : " (" + message + ")");
  if (IsTransient(response.status)) return Failure(ErrorKind::kTransient, request, answer);
  if (response.status == 404) return MissingBucket(request.action, request.path);

  // The first two would fail for every object alike, so they are not one object's kPermission.
  if (response.status == 401) {
    return Failure(ErrorKind::kEnvironment, request,
                   answer +
                       ". Sign in with `gcloud auth application-default login`, or set "
                       "GOOGLE_APPLICATION_CREDENTIALS to a service account's key file");
  }
  if (AsciiLower(message).find("requester pays") != std::string::npos) {
    return Failure(ErrorKind::kEnvironment, request,
                   answer +
                       ". Name the project to bill with --billing-project or "
                       "SHARDLINE_BILLING_PROJECT");
  }
  if (response.status != 403) return Failure(ErrorKind::kIo, request, answer);
  if (message.find("serviceusage.services.use") != std::string::npos) {
    return Failure(ErrorKind::kEnvironment, request,
                   answer +
                       ". Grant this account roles/serviceusage.serviceUsageConsumer on the "
                       "billing project");
  }
  const ActionWords& words = WordsFor(request.action);
  return Failure(ErrorKind::kPermission, request,
                 fmt::format("{}. This account needs {}: grant it {} on the bucket {}", answer,
                             words.permission, words.role, Locate(request.path).bucket));
}

Error MissingBucket(Action action, std::string_view path) {
  const std::string bucket = Locate(path).bucket;
  return Failure(ErrorKind::kIo, action, path,
                 fmt::format("the bucket {0} does not exist. Check its name, or make it with "
                             "`gcloud storage buckets create gs://{0}`",
                             bucket));
}

}  // namespace shardline::storage::gcs
