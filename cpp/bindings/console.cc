// Progress, and names as people and JSON read them.

#include <nanobind/stl/string.h>

#include <new>
#include <optional>

#include "bindings/bindings.h"
#include "shardline/base/console_progress.h"
#include "shardline/base/text/text.h"

namespace shardline::bindings {

void BindConsole(nb::module_& module) {
  nb::class_<Meter>(module, "Meter")
      .def("__init__",
           [](Meter* self, const std::string& stage, const std::string& unit, double now,
              bool warms_up) {
             new (self) Meter{.stage = stage,
                              .unit = unit,
                              .started = now,
                              .timed_from = warms_up ? std::nullopt : std::optional(now)};
           })
      .def_rw("total", &Meter::total)
      .def_ro("done", &Meter::done)
      .def_ro("speed", &Meter::speed)
      .def("advance", &Meter::Advance)
      .def("skip", &Meter::Skip)
      .def("line", &Meter::Line)
      .def("knows_time_left", &Meter::KnowsTimeLeft);
  module.def("heartbeat", Heartbeat);
  module.def("duration", FormatDuration);
  module.def("printable", [](const nb::bytes& name) { return Printable(View(name)); });
  module.def("escape", [](const nb::bytes& name) { return EscapeBytes(View(name)); });
  module.def("unescape", [](const std::string& text) { return Bytes(UnescapeBytes(text)); });
}

}  // namespace shardline::bindings
