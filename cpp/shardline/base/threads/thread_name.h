#pragma once

#include <pthread.h>

#include <utility>

namespace shardline {

// For `top -H`, profilers and benchmarks/loading/threads.py. `name` is a literal of up to 15
// characters. Repeating it costs nothing, so a pool's tasks may call this.
inline void NameThisThread(const char* name) {
  thread_local const char* current = nullptr;
  if (std::exchange(current, name) != name) pthread_setname_np(pthread_self(), name);
}

}  // namespace shardline
