#include "shardline/storage/gcs/tokens.h"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/local/posix.h"

namespace shardline::storage::gcs {
namespace {

// Not the steady clock, which stands still while a laptop sleeps and its token expires.
using WallClock = std::chrono::system_clock;

// Prints "TOKEN SECONDS_LEFT". Where there is nothing to ask, it exits with EX_UNAVAILABLE.
constexpr const char* kGoogleAuthScript = R"python(
import sys
sys.path[:] = [folder for folder in sys.path if folder]  # Import nothing from the user's folder.
import datetime, os

def fail(status, reason):
    print(" ".join(str(reason).split()), file=sys.stderr)
    sys.exit(status)

try:
    import google.auth, google.auth.exceptions as errors, google.auth.transport.requests as transport
except ImportError:
    fail(os.EX_UNAVAILABLE, "it lacks google-auth (pip install 'google-auth[requests]')")
try:
    # A Vertex AI replica's account cannot be given a wider scope.
    scope = "https://www.googleapis.com/auth/devstorage.read_write"
    credentials, _ = google.auth.default(scopes=[scope])
    credentials.refresh(transport.Request())
except errors.DefaultCredentialsError as error:
    fail(1 if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") else os.EX_UNAVAILABLE, error)
except errors.GoogleAuthError as error:
    network = any(isinstance(e, errors.TransportError) for e in (error, error.__cause__))
    fail(os.EX_TEMPFAIL if network or getattr(error, "retryable", False) else 1, error)
now = datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)
print(credentials.token, (credentials.expiry - now).total_seconds() if credentials.expiry else 3600)
)python";

struct ProgramResult {
  int status = 0;  // -1 if it was killed.
  std::string output;
  std::string errors;
};

// Unlike a pipe it never fills up, and unlike a temporary file it keeps a token off the disk.
FileDescriptor MemoryFile() {
  FileDescriptor file(memfd_create("helper", MFD_CLOEXEC));
  if (!file) throw PosixError(errno, "start", "the credentials helper");
  return file;
}

std::string TailOf(const FileDescriptor& file) {
  constexpr off_t kMostBytes = 64 << 10;
  const off_t size = lseek(file.get(), 0, SEEK_END);
  std::string text(kMostBytes, '\0');
  const ssize_t count =
      pread(file.get(), text.data(), text.size(), size > kMostBytes ? size - kMostBytes : 0);
  text.resize(count > 0 ? count : 0);
  return text;
}

int AwaitExit(pid_t child, const std::stop_token& stop) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (stop.stop_requested() || std::chrono::steady_clock::now() > deadline) kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

// Runs a program found on PATH, with no input. Nothing if it cannot be started.
// Kills it when `stop` is requested, or after a minute.
std::optional<ProgramResult> RunProgram(std::vector<std::string> command,
                                        const std::stop_token& stop) {
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  const FileDescriptor output = MemoryFile();
  const FileDescriptor errors = MemoryFile();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  const int code = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) return std::nullopt;

  const int status = AwaitExit(child, stop);
  return ProgramResult{status, TailOf(output), TailOf(errors)};
}

struct Grant {
  Token token;
  double seconds_left;
};

std::string_view LastLine(std::string_view text) {
  text = TrimSpace(text);
  return text.substr(text.rfind('\n') + 1);
}

Grant ParseGrant(std::string_view helper, std::string_view output) {
  // gcloud does not say how long its token, which it may have cached, has left.
  constexpr double kAssumedSeconds = 600;
  const std::string_view line = LastLine(output);
  const std::string_view secret = line.substr(0, line.find(' '));
  const std::string_view rest = TrimSpace(line.substr(secret.size()));
  const std::optional<double> seconds = rest.empty() ? kAssumedSeconds : ParseDouble(rest);
  if (secret.empty() || !seconds ||
      !std::ranges::all_of(secret, [](char c) { return c > ' ' && c <= '~'; })) {
    throw Error(ErrorKind::kEnvironment, "{} printed something other than an access token", helper);
  }
  return {{std::string(secret)}, *seconds};
}

std::string Complaint(const std::optional<ProgramResult>& result) {
  constexpr std::size_t kLongestComplaint = 400;
  if (!result) return "it is not installed";
  if (result->status < 0) return "it did not finish";
  std::string text(TrimSpace(result->errors).substr(0, kLongestComplaint));
  std::ranges::replace(text, '\n', ' ');
  return Printable(text);
}

Grant AskHelpers(const std::stop_token& stop) {
  const std::string python = Environment("SHARDLINE_PYTHON").value_or("python3");
  const auto library = RunProgram({python, "-W", "ignore", "-c", kGoogleAuthScript}, stop);
  if (library && library->status == 0) return ParseGrant(python, library->output);
  // Credentials that are set up but broken must not give way to somebody else's.
  if (library && library->status != EX_UNAVAILABLE) {
    const bool transient = library->status == EX_TEMPFAIL || library->status < 0;
    throw Error(transient ? ErrorKind::kTransient : ErrorKind::kEnvironment,
                "google-auth gave no access token ({}). Check GOOGLE_APPLICATION_CREDENTIALS, or "
                "sign in with `gcloud auth application-default login`",
                Complaint(library));
  }
  const auto gcloud = RunProgram({"gcloud", "auth", "print-access-token", "--quiet"}, stop);
  if (gcloud && gcloud->status == 0) return ParseGrant("gcloud", gcloud->output);
  return {{.why_empty = fmt::format("No credentials were found. {}: {}; gcloud: {}",
                                    Printable(python), Complaint(library), Complaint(gcloud))},
          3600};
}

class TokenCache {
 public:
  // Never destroyed, as an event loop may still be running when the process exits.
  static TokenCache& OfProcess() {
    static TokenCache* cache = [] {
      // A child keeps the token, but has none of the threads that were asking or waiting for one.
      pthread_atfork([] { OfProcess().mutex_.lock(); }, [] { OfProcess().mutex_.unlock(); },
                     [] { cache = new TokenCache(cache->state_); });
      return new TokenCache({});
    }();
    return *cache;
  }

  std::shared_ptr<const Token> Get(const std::stop_token& stop,
                                   const std::shared_ptr<const Token>& refused) {
    std::unique_lock lock(mutex_);
    if (!idle_.wait(lock, stop, [&] { return !asking_; })) throw Stopped();
    if (refused && refused == state_.token) {
      state_.token = nullptr;
      state_.ask_at = state_.expiry = {};
    }
    if (WallClock::now() >= state_.ask_at) Refresh(lock, stop);
    // A refresh that fails early does no harm while the old token lasts.
    if (state_.failure && WallClock::now() >= state_.expiry) throw Error(*state_.failure);
    return state_.token;
  }

 private:
  struct State {
    std::shared_ptr<const Token> token;
    std::optional<Error> failure;
    WallClock::time_point ask_at;
    WallClock::time_point expiry;
    bool had_credentials = false;
  };

  explicit TokenCache(State state) : state_(std::move(state)) {}

  static Error Stopped() { return {ErrorKind::kCancelled, "the storage was closed"}; }

  static WallClock::time_point In(double seconds) {
    return WallClock::now() + std::chrono::milliseconds(static_cast<std::int64_t>(seconds * 1000));
  }

  void Refresh(std::unique_lock<std::mutex>& lock, const std::stop_token& stop) {
    std::optional<Grant> grant;
    std::optional<Error> failure;
    asking_ = true;
    lock.unlock();
    try {
      grant = AskHelpers(stop);
    } catch (const Error& error) {
      failure = error;
    }
    lock.lock();
    asking_ = false;
    idle_.notify_all();
    if (stop.stop_requested()) throw Stopped();

    // To the helpers, a metadata server that is down looks like having no credentials.
    if (grant && grant->token.secret.empty() && state_.had_credentials) {
      failure =
          Error(ErrorKind::kTransient, "cannot renew the access token. {}", grant->token.why_empty);
    }
    state_.failure = failure;
    if (!failure) {
      state_.had_credentials = !grant->token.secret.empty();
      const double seconds = std::clamp(grant->seconds_left, 1.0, 86'400.0);
      state_.token = std::make_shared<const Token>(std::move(grant->token));
      state_.expiry = In(seconds);
      state_.ask_at = In(seconds - std::min(seconds / 2, 180.0));
    } else {
      // Hundreds of requests may be waiting, and one failure answers them all.
      state_.ask_at = In(WallClock::now() < state_.expiry ? 20 : 2);
    }
  }

  std::mutex mutex_;
  std::condition_variable_any idle_;
  bool asking_ = false;
  State state_;
};

}  // namespace

std::shared_ptr<const Token> CurrentToken(const std::stop_token& stop,
                                          const std::shared_ptr<const Token>& refused) {
  return TokenCache::OfProcess().Get(stop, refused);
}

}  // namespace shardline::storage::gcs
