// Living beside an interpreter that may be interrupted, fork or end at any time.

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "bindings/bindings.h"

namespace shardline::bindings {
namespace {

struct ProcessState {
  std::stop_source exit;
  std::atomic<int> engine_calls = 0;
};

void EndEngineCalls();

// First called with the GIL. Never destroyed, as threads outlive the statics.
ProcessState& ThisProcess() {
  static ProcessState* state = [] {
    Py_AtExit(EndEngineCalls);
    // A child has none of the threads that the parent would stop or wait for.
    pthread_atfork(nullptr, nullptr, [] { state = new ProcessState; });
    return new ProcessState;
  }();
  return *state;
}

void EndEngineCalls() {
  ThisProcess().exit.request_stop();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  while (ThisProcess().engine_calls > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// Before 3.14, Python ends a thread that asks too late with pthread_exit. That unwinds the stack,
// and aborts at the first noexcept frame, so this holds the thread before it gets to one.
[[gnu::noinline]] void RetakeGil(PyThreadState* thread) {
  struct Trap {
    bool armed = true;
    ~Trap() {
      while (armed) pause();  // NOLINT(bugprone-infinite-loop)
    }
  } trap;
  PyEval_RestoreThread(thread);
  trap.armed = false;
}

}  // namespace

std::stop_token ExitToken() { return ThisProcess().exit.get_token(); }

EngineCall::EngineCall() { ++ThisProcess().engine_calls; }

EngineCall::~EngineCall() { --ThisProcess().engine_calls; }

GilRelease::GilRelease() {
  ThisProcess();
  thread_ = PyEval_SaveThread();
}

GilRelease::~GilRelease() { RetakeGil(thread_); }

void WaitInterruptibly(const std::function<bool(std::chrono::milliseconds)>& wait,
                       const std::function<void()>& meanwhile) {
  while (true) {
    const bool ended = WithoutGil([&] { return wait(std::chrono::milliseconds(50)); });
    meanwhile();
    if (ended) return;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

StoppableStorage::StoppableStorage(storage::OpenOptions options) {
  options.stop = stop_.get_token();
  storage_ = storage::Open(options);
}

}  // namespace shardline::bindings
