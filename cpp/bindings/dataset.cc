#include "shardline/dataset/dataset.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "shardline/dataset/scan.h"
#include "shardline/storage/open.h"

namespace shardline::bindings {
namespace {

nb::list FetchRecords(const dataset::Dataset& self, const std::string& split,
                      const std::vector<std::int64_t>& ids) {
  nb::list records;
  const auto add = [&](const dataset::ImageRecord& record, std::uint64_t /*offset*/) {
    const nb::gil_scoped_acquire acquire;
    records.append(nb::make_tuple(Bytes(record.encoded), Bytes(record.filename), record.labels));
  };
  WithoutGil(
      [&] { dataset::FetchRecords(*storage::Open(), self, self.SplitNamed(split), ids, add); });
  return records;
}

}  // namespace

void BindDataset(nb::module_& module) {
  using dataset::Dataset;
  nb::class_<Dataset>(module, "Dataset")
      .def("__init__",
           [](Dataset* self, const nb::bytes& path) {
             const std::string folder(View(path));
             new (self)
                 Dataset(WithoutGil([&] { return dataset::Open(*storage::Open(), folder); }));
           })
      .def_prop_ro("folder", [](const Dataset& self) { return Bytes(self.folder); })
      .def_prop_ro("manifest", [](const Dataset& self) { return FormatManifest(self.manifest); })
      .def("records", FetchRecords);
}

}  // namespace shardline::bindings
