#include "shardline/storage/gcs/settings.h"

#include <unistd.h>

#include <optional>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/paths/path.h"

namespace shardline::storage::gcs {
namespace {

std::string AsEndpoint(std::string_view text, std::string_view default_scheme) {
  text = TrimSpace(text);
  while (text.ends_with('/')) text.remove_suffix(1);
  return Scheme(text).empty() ? fmt::format("{}://{}", default_scheme, text) : std::string(text);
}

// A wheel's libcurl was built on another distribution, so its built-in path may not exist here.
std::string FindCaFile() {
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (auto file = Environment(variable)) return *file;
  }
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(file, R_OK) == 0) return file;
  }
  return {};
}

std::optional<std::chrono::milliseconds> DurationFrom(const char* variable) {
  const auto text = Environment(variable);
  if (!text) return std::nullopt;
  const double seconds = ParseDouble(TrimSpace(*text)).value_or(0);
  if (seconds >= 0.001 && seconds <= 3600) {
    return std::chrono::round<std::chrono::milliseconds>(FromSeconds(seconds));
  }
  throw Error(ErrorKind::kUsage, "{} is \"{}\"; set it to a number of seconds from 0.001 to 3600",
              variable, Printable(*text));
}

}  // namespace

Settings SettingsFromEnvironment(const OpenOptions& options) {
  Settings settings{options};
  settings.billing_project = Environment("SHARDLINE_BILLING_PROJECT").value_or("");
  settings.ca_file = FindCaFile();
  if (const auto emulator = Environment("STORAGE_EMULATOR_HOST")) {
    settings.endpoint = AsEndpoint(*emulator, "http");
    settings.authenticate = false;
  } else if (const auto endpoint = Environment("SHARDLINE_GCS_ENDPOINT")) {
    settings.endpoint = AsEndpoint(*endpoint, "https");
    if (Scheme(settings.endpoint) != "https") {
      throw Error(ErrorKind::kUsage,
                  "SHARDLINE_GCS_ENDPOINT is {}, but access tokens travel only over HTTPS. Use "
                  "https://, or STORAGE_EMULATOR_HOST for a server that needs no credentials",
                  Printable(*endpoint));
    }
  }
  if (const auto stall = DurationFrom("SHARDLINE_GCS_STALL_SECONDS")) {
    settings.stall_timeout = *stall;
  }
  if (const auto delay = DurationFrom("SHARDLINE_GCS_RETRY_SECONDS")) {
    settings.retry.longest_delay =
        *delay * (settings.retry.longest_delay / settings.retry.first_delay);
    settings.retry.first_delay = *delay;
  }
  return settings;
}

}  // namespace shardline::storage::gcs
