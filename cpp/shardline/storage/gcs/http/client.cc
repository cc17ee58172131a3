#include "shardline/storage/gcs/http/client.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <deque>
#include <map>
#include <optional>
#include <thread>
#include <unordered_map>

#include "shardline/base/threads/thread_name.h"
#include "shardline/storage/gcs/http/connections.h"
#include "shardline/storage/gcs/http/outage.h"
#include "shardline/storage/gcs/http/pacer.h"
#include "shardline/storage/gcs/http/transfer.h"
#include "shardline/storage/gcs/tokens.h"
#include "shardline/storage/retry.h"

namespace shardline::storage::gcs {

// What a client's loops know of the service, and decide together.
struct Client::Service {
  explicit Service(const Settings& settings)
      : pacer(settings.max_reads_per_second), outage(settings) {}

  std::atomic<bool> ever_answered = false;
  std::mutex mutex;  // Guards the rest.
  Pacer pacer;
  OutagePolicy outage;
};

// A job goes from the inbox to a queue, then runs, and sleeps before each further attempt.
class Client::Loop {
 public:
  Loop(const Settings& settings, Service& service, std::size_t connections)
      : settings_(settings),
        service_(service),
        connections_(connections),
        thread_([this](const std::stop_token& stop) { Run(stop); }),
        on_stop_(settings.stop, [this] { Close(); }) {}

  void Submit(Call call) {
    auto job = std::make_unique<Job>(std::move(call), settings_.retry);
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    if (inbox_.empty()) connections_.Wake();
    inbox_.push_back(std::move(job));
  }

  void Close() {
    std::call_once(closing_, [this] {
      thread_.request_stop();
      connections_.Wake();
      thread_.join();
    });
  }

 private:
  struct Job {
    Job(Call made, const RetryPolicy& policy) : call(std::move(made)), backoff(policy) {}
    ~Job() {
      if (settled) return;
      Fail(std::make_exception_ptr(
          Failure(ErrorKind::kCancelled, call.request, "the storage was closed")));
    }

    bool IsRead() const { return call.request.method == "GET"; }
    void Fail(const std::exception_ptr& failure) {
      settled = true;
      call.fail(failure);
    }

    Call call;
    Backoff backoff;
    std::optional<OutagePolicy::Streak> streak;
    bool answered = false;  // In this attempt. A bad reply is no outage.
    int attempts = 0;
    int refused_tokens = 0;
    bool settled = false;
    std::shared_ptr<const Token> token;
    std::shared_ptr<const Token> refused_token;
    std::optional<Transfer> transfer;
  };
  using JobPtr = std::unique_ptr<Job>;

  void Run(const std::stop_token& stop) {
    NameThisThread("shardline-http");
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);

    while (!stop.stop_requested()) {
      QueueDueJobs();
      StartJobs(stop);
      for (const auto& [handle, result] : connections_.Poll(NextDeadline())) {
        Guard(Detach(handle), [&, code = result](JobPtr& job) { Conclude(job, code); });
      }
      RetryStalledJobs();
    }

    while (!running_.empty()) Detach(running_.begin()->first);
    reads_.clear();
    writes_.clear();
    sleeping_.clear();
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    inbox_.clear();
  }

  std::deque<JobPtr>& QueueFor(const Job& job) { return job.IsRead() ? reads_ : writes_; }

  void QueueDueJobs() {
    std::vector<JobPtr> arrived;
    {
      const std::scoped_lock lock(mutex_);
      arrived.swap(inbox_);
    }
    const Clock::time_point now = Clock::now();
    for (JobPtr& job : arrived) {
      if (const auto delay = job->call.request.delay; delay.count() > 0) {
        sleeping_.emplace(now + delay, std::move(job));
      } else {
        QueueFor(*job).push_back(std::move(job));
      }
    }
    // Callers wait for their reads in order, so a retry goes first.
    while (!sleeping_.empty() && sleeping_.begin()->first <= now) {
      JobPtr job = std::move(sleeping_.extract(sleeping_.begin()).mapped());
      QueueFor(*job).push_front(std::move(job));
    }
  }

  bool HasRoom() const { return running_.size() < connections_.capacity(); }

  void StartJobs(const std::stop_token& stop) {
    while (HasRoom()) {
      std::deque<JobPtr>& queue = writes_.empty() ? reads_ : writes_;
      if (queue.empty()) return;
      if (queue.front()->IsRead()) {
        const std::scoped_lock lock(service_.mutex);
        const Clock::time_point now = Clock::now();
        if (now < service_.pacer.next_start()) return;
        service_.pacer.Started(now);
      }
      JobPtr next = std::move(queue.front());
      queue.pop_front();
      Guard(std::move(next), [&](JobPtr& job) { Start(job, stop); });
    }
  }

  void Start(JobPtr& job, const std::stop_token& stop) {
    ++job->attempts;
    job->answered = false;
    // This holds up the loop for about a second an hour, which is cheaper than a second thread.
    if (settings_.authenticate) job->token = CurrentToken(stop, job->refused_token);
    job->transfer.emplace(settings_, job->call.request, job->token ? job->token->secret : "");
    CURL* const handle = job->transfer->handle();
    connections_.Add(handle);
    running_.emplace(handle, std::move(job));
  }

  Clock::time_point NextDeadline() const {
    Clock::time_point deadline = running_.empty() ? Clock::time_point::max() : next_stall_check_;
    if (!sleeping_.empty()) deadline = std::min(deadline, sleeping_.begin()->first);
    if (reads_.empty() || !HasRoom()) return deadline;
    const std::scoped_lock lock(service_.mutex);
    return std::min(deadline, service_.pacer.next_start());
  }

  JobPtr Detach(CURL* handle) {
    connections_.Remove(handle);
    return std::move(running_.extract(handle).mapped());
  }

  void Conclude(JobPtr& job, CURLcode result) {
    const Request& request = job->call.request;
    const bool unreachable =
        result == CURLE_COULDNT_CONNECT || result == CURLE_COULDNT_RESOLVE_HOST;
    // A server that was never there is more likely a mistake than an outage.
    constexpr int kAttemptsAtFirstContact = 6;
    if (unreachable && !service_.ever_answered && !WaitsOutOutages() &&
        job->attempts >= kAttemptsAtFirstContact) {
      throw Failure(ErrorKind::kIo, request,
                    fmt::format("{} cannot be reached ({}). Check {}", settings_.endpoint,
                                curl_easy_strerror(result),
                                settings_.authenticate ? "the network and any proxy settings"
                                                       : "STORAGE_EMULATOR_HOST"));
    }
    Response response = job->transfer->Finish(result);
    NoteReply(*job, response.status);
    if (response.status == 401) return SignInAgain(job, response);
    if (!job->answered) throw Refusal(request, response);
    job->call.succeed(request, std::move(response));
    job->settled = true;
  }

  void NoteReply(Job& job, int status) {
    service_.ever_answered = true;
    job.answered = status != 401 && !IsTransient(status);
    const std::scoped_lock lock(service_.mutex);
    service_.outage.Reached();
    if (job.IsRead()) service_.pacer.Answered(Clock::now(), status == 429 || status == 503);
    if (job.answered) service_.outage.Answered(job.streak);
  }

  bool WaitsOutOutages() const {
    const std::scoped_lock lock(service_.mutex);
    return service_.outage.applies();
  }

  Clock::duration DelayAfter(Job& job, const Error& failure) {
    if (!settings_.retries) throw failure;
    const bool down = failure.kind() == ErrorKind::kTransient && !job.answered;
    if (!down || !WaitsOutOutages()) return job.backoff.After(failure);
    const std::scoped_lock lock(service_.mutex);
    return service_.outage.Failed(job.streak, failure);
  }

  void SignInAgain(JobPtr& job, const Response& response) {
    constexpr int kFreshTokensToTry = 2;
    if (job->token && ++job->refused_tokens <= kFreshTokensToTry) {
      job->refused_token = job->token;
      return Sleep(std::move(job), {});
    }
    const Error refusal = Refusal(job->call.request, response);
    if (!job->token || !job->token->secret.empty()) throw Error(refusal);
    throw Error(refusal.kind(), "{}. {}", refusal.what(), job->token->why_empty);
  }

  void RetryStalledJobs() {
    const Clock::time_point now = Clock::now();
    if (now < next_stall_check_) return;
    next_stall_check_ = now + settings_.stall_timeout / 8;
    std::vector<CURL*> stalled;
    for (const auto& [handle, job] : running_) {
      if (job->transfer->IdleFor(now) >= settings_.stall_timeout) stalled.push_back(handle);
    }
    for (CURL* const handle : stalled) {
      Guard(Detach(handle), [&](JobPtr& job) {
        throw Failure(ErrorKind::kTransient, job->call.request,
                      fmt::format("the connection to {} stalled", settings_.endpoint));
      });
    }
  }

  // Runs one step of a job. If that throws, the retry policy decides what becomes of the job.
  template <typename Step>
  void Guard(JobPtr job, Step step) {
    try {
      try {
        step(job);
      } catch (const Error& failure) {
        if (!job->call.request.repeatable) throw;
        const Clock::duration delay = DelayAfter(*job, failure);
        Sleep(std::move(job), delay);
      }
    } catch (...) {
      if (job) job->Fail(std::current_exception());
    }
  }

  void Sleep(JobPtr job, Clock::duration delay) {
    job->transfer.reset();
    sleeping_.emplace(Clock::now() + delay, std::move(job));
  }

  const Settings& settings_;
  Service& service_;
  Connections connections_;

  std::mutex mutex_;
  std::vector<JobPtr> inbox_;
  bool closed_ = false;

  // These belong to the thread.
  std::deque<JobPtr> reads_;
  std::deque<JobPtr> writes_;
  std::multimap<Clock::time_point, JobPtr> sleeping_;
  std::unordered_map<CURL*, JobPtr> running_;
  Clock::time_point next_stall_check_;

  std::once_flag closing_;
  std::jthread thread_;
  const std::stop_callback<std::function<void()>> on_stop_;
};

Client::Client(Settings settings)
    : settings_(std::move(settings)),
      service_(std::make_unique<Service>(settings_)),
      main_(std::make_unique<Loop>(settings_, *service_, MostConnections())),
      bulk_(std::min(kMostBulkLoops, MostConnections() / (2 * kBulkConnections))) {}

Client::~Client() { Close(); }

void Client::Close() {
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }
  main_->Close();
  for (const auto& loop : bulk_) {
    if (loop) loop->Close();
  }
}

Client::Loop& Client::LoopFor(const Request& request) {
  if (!request.is_bulk || bulk_.empty()) return *main_;
  const std::scoped_lock lock(mutex_);
  if (closed_) return *main_;
  std::unique_ptr<Loop>& loop = bulk_[turn_++ % bulk_.size()];
  if (!loop) loop = std::make_unique<Loop>(settings_, *service_, kBulkConnections);
  return *loop;
}

void Client::Submit(Call call) {
  // An upload's session remembers who pays.
  if (call.request.target.find("upload_id=") == std::string::npos) {
    AddParameter(call.request.target, "userProject", settings_.billing_project);
  }
  Loop& loop = LoopFor(call.request);
  loop.Submit(std::move(call));
}

}  // namespace shardline::storage::gcs
