#include "shardline/audit/trained_on.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unordered_map.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "shardline/base/hash.h"
#include "shardline/base/threads/cores.h"

namespace shardline::bindings {
namespace {

using audit::TrainedOn;

template <typename Work>
auto OverDataset(const dataset::Dataset& dataset, double outage, Work work) {
  return WithProgress(ReadingOptions(outage), true,
                      [&](storage::Storage& storage, Progress& progress) {
                        return work(audit::Pass{storage, dataset, UsableCores(), progress});
                      });
}

TrainedOn RememberDataset(const dataset::Dataset& dataset, double outage, std::uint64_t count,
                          const TrainedOn& known) {
  return OverDataset(dataset, outage,
                     [&](const audit::Pass& pass) { return audit::Remember(pass, count, known); });
}

std::map<std::string, std::vector<std::uint32_t>> SeenIn(const TrainedOn& memory,
                                                         const dataset::Dataset& dataset,
                                                         double outage,
                                                         const std::vector<std::string>& splits) {
  return OverDataset(dataset, outage, [&](const audit::Pass& pass) {
    const audit::Recogniser recogniser(memory, pass.threads);
    std::map<std::string, std::vector<std::uint32_t>> seen;
    for (const std::string& name : splits) {
      seen[name] = recogniser.Seen(pass, dataset.SplitNamed(name).shards.at(0).id.split);
    }
    return seen;
  });
}

std::vector<std::uint32_t> FirstCopiesIn(const TrainedOn& memory, const dataset::Dataset& dataset,
                                         double outage) {
  return OverDataset(dataset, outage,
                     [&](const audit::Pass& pass) { return audit::FirstCopies(pass, memory); });
}

TrainedOn ReadMemory(const nb::bytes& file, double outage) {
  return WithStorage(ReadingOptions(outage),
                     [path = std::string(View(file))](storage::Storage& storage) {
                       return audit::ReadTrainedOn(storage, path);
                     });
}

void WriteMemory(const TrainedOn& memory, const nb::bytes& file, double outage) {
  WithStorage(ReadingOptions(outage),
              [&, path = std::string(View(file))](storage::Storage& storage) {
                audit::WriteTrainedOn(storage, path, memory);
              });
}

}  // namespace

void BindTrainedOn(nb::module_& module) {
  nb::class_<TrainedOn>(module, "TrainedOn")
      .def(nb::init<>())
      .def_static("of", RememberDataset)
      .def_static("read", ReadMemory)
      .def_static("label_hash", [](const nb::bytes& name) { return Hash(View(name)); })
      .def("write", WriteMemory)
      .def("inherit", audit::Inherit)
      .def("seen", SeenIn)
      .def("first_copies", FirstCopiesIn)
      .def("former_labels", audit::FormerLabels);
}

}  // namespace shardline::bindings
