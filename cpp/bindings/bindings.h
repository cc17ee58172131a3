#pragma once

// Conversions between Python and the engine, a topic a file. Paths and names cross as bytes, and
// options and reports as JSON text.

#include <nanobind/nanobind.h>

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

namespace shardline::bindings {

namespace nb = nanobind;

inline std::string_view View(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes Bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

// Calls `work` without the GIL.
template <typename Work>
auto WithoutGil(Work work) {
  const nb::gil_scoped_release release;
  return work();
}

// Calls `wait` without the GIL until it returns true. Python's signal handlers run in between,
// so this throws on Ctrl-C.
inline void WaitInterruptibly(const std::function<bool(std::chrono::milliseconds)>& wait) {
  while (!WithoutGil([&] { return wait(std::chrono::milliseconds(50)); })) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

void BindDataset(nb::module_& module);
void BindLoader(nb::module_& module);
void BindPack(nb::module_& module);
void BindPredict(nb::module_& module);
void BindSteps(nb::module_& module);

}  // namespace shardline::bindings
