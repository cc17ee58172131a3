#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace shardline {

// Runs stand-ins for processes one at a time, so that a test decides how they interleave.
class Scheduler {
 public:
  // Thrown from `Yield` in a process that has been killed.
  struct Killed {};

  class Process {
   public:
    // Called by the process, at each point where another may get in.
    void Yield() {
      if (!killed_) {
        SetRunning(false);
        AwaitRunning(true);
      }
      if (killed_) throw Killed();
    }

    // Runs it as far as its next `Yield`.
    void Step() {
      SetRunning(true);
      AwaitRunning(false);
    }

    void Kill() {
      killed_ = true;
      Step();
    }

    bool ended() const { return ended_; }

   private:
    friend Scheduler;

    void SetRunning(bool running) {
      const std::scoped_lock lock(mutex_);
      running_ = running;
      changed_.notify_one();
    }

    void AwaitRunning(bool running) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return running_ == running; });
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    bool running_ = false;
    bool killed_ = false;
    bool ended_ = false;
    std::jthread thread_;
  };

  ~Scheduler() {
    for (Process& process : processes_) {
      if (!process.ended()) process.Kill();
    }
  }

  // It begins at its first `Step`.
  Process& Spawn(std::function<void(Process&)> body) {
    Process& process = processes_.emplace_back();
    process.thread_ = std::jthread([&process, body = std::move(body)] {
      process.AwaitRunning(true);
      try {
        if (!process.killed_) body(process);
      } catch (const Killed&) {  // NOLINT(bugprone-empty-catch): it just ends.
      }
      process.ended_ = true;
      process.SetRunning(false);
    });
    return process;
  }

 private:
  std::deque<Process> processes_;
};

}  // namespace shardline
