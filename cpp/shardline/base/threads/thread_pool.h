#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace shardline {

// Runs tasks in the order given, starting threads only as they are needed. Thread-safe.
class ThreadPool {
 public:
  explicit ThreadPool(int max_threads);

  // Drops the tasks that have not started and waits for the rest, so declare a pool after
  // whatever its tasks refer to.
  ~ThreadPool();

  // The future carries the task's result or exception.
  template <typename Task>
  auto Submit(Task task) {
    auto packaged = std::make_shared<std::packaged_task<decltype(task())()>>(std::move(task));
    auto future = packaged->get_future();
    Enqueue([packaged] { (*packaged)(); });
    return future;
  }

 private:
  void Enqueue(std::function<void()> task);
  void Work();

  const std::size_t max_threads_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
  std::size_t idle_ = 0;
  bool closing_ = false;
};

// Calls `body(0)` to `body(count - 1)` on up to `threads` threads. After an exception no further
// call starts, and the first one is rethrown once the running calls have returned.
void ParallelFor(std::size_t count, int threads, const std::function<void(std::size_t)>& body);

}  // namespace shardline
