#include "shardline/storage/gcs/client.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <vector>

#include "shardline/storage/gcs/api.h"
#include "shardline/storage/gcs/connections.h"
#include "shardline/storage/gcs/failure.h"
#include "shardline/storage/gcs/outage.h"
#include "shardline/storage/gcs/pacer.h"
#include "shardline/storage/gcs/tokens.h"
#include "shardline/storage/gcs/transfer.h"
#include "shardline/storage/retry.h"

namespace shardline::storage::gcs {

// A job goes from the inbox to a queue, then runs, and sleeps before each further attempt.
class Client::Loop {
 public:
  explicit Loop(const Settings& settings)
      : settings_(settings),
        pacer_(settings.max_reads_per_second),
        outage_(settings),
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
        const Clock::time_point now = Clock::now();
        if (now < pacer_.next_start()) return;
        pacer_.Started(now);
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
    if (!reads_.empty() && HasRoom()) deadline = std::min(deadline, pacer_.next_start());
    return deadline;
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
    if (unreachable && !ever_answered_ && !outage_.applies() &&
        job->attempts >= kAttemptsAtFirstContact) {
      throw Failure(ErrorKind::kIo, request,
                    fmt::format("{} cannot be reached ({}). Check {}", settings_.endpoint,
                                curl_easy_strerror(result),
                                settings_.authenticate ? "the network and any proxy settings"
                                                       : "STORAGE_EMULATOR_HOST"));
    }
    Response response = job->transfer->Finish(result);
    ever_answered_ = true;
    outage_.Reached();
    if (job->IsRead())
      pacer_.Answered(Clock::now(), response.status == 429 || response.status == 503);
    if (response.status == 401) return SignInAgain(job, response);
    if (IsTransient(response.status)) throw Refusal(request, response);
    job->answered = true;
    outage_.Answered(job->streak);
    job->call.succeed(request, std::move(response));
    job->settled = true;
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
        const bool down = failure.kind() == ErrorKind::kTransient && !job->answered;
        const Clock::duration delay = down && outage_.applies()
                                          ? outage_.Failed(job->streak, failure)
                                          : job->backoff.After(failure);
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
  Connections connections_;

  std::mutex mutex_;
  std::vector<JobPtr> inbox_;
  bool closed_ = false;

  // These belong to the thread.
  Pacer pacer_;
  OutagePolicy outage_;
  std::deque<JobPtr> reads_;
  std::deque<JobPtr> writes_;
  std::multimap<Clock::time_point, JobPtr> sleeping_;
  std::unordered_map<CURL*, JobPtr> running_;
  Clock::time_point next_stall_check_;
  bool ever_answered_ = false;

  std::once_flag closing_;
  std::jthread thread_;
  const std::stop_callback<std::function<void()>> on_stop_;
};

Client::Client(Settings settings)
    : settings_(std::move(settings)), loop_(std::make_unique<Loop>(settings_)) {}

Client::~Client() { Close(); }

void Client::Close() { loop_->Close(); }

void Client::Submit(Call call) {
  // An upload's session remembers who pays.
  if (call.request.target.find("upload_id=") == std::string::npos) {
    AddParameter(call.request.target, "userProject", settings_.billing_project);
  }
  loop_->Submit(std::move(call));
}

}  // namespace shardline::storage::gcs
