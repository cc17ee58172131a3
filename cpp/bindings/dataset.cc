#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <tuple>

#include "bindings/bindings.h"
#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/dataset.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/dataset/scan.h"

namespace shardline::bindings {
namespace {

dataset::Dataset OpenDataset(const nb::bytes& path, double outage) {
  storage::OpenOptions options = ReadingOptions(outage);
  options.reached_before = false;
  return WithStorage(options, [folder = std::string(View(path))](storage::Storage& storage) {
    return dataset::Open(storage, folder);
  });
}

// A dataset as it was opened, perhaps by another process. Reads nothing.
dataset::Dataset RestoreDataset(const nb::bytes& folder, const nb::bytes& manifest,
                                const std::string& version) {
  return {std::string(View(folder)),
          dataset::ParseManifest(View(manifest), "the manifest of " + Printable(View(folder))),
          std::make_shared<dataset::Pin>(std::string(View(manifest)), version)};
}

nb::list ClassesOf(const dataset::Dataset& self) {
  nb::list names;
  for (const std::string& name : self.manifest.classes) names.append(Bytes(name));
  return names;
}

// Each one's name, class counts and shards. A shard is its stem, records and size.
nb::list SplitsOf(const dataset::Dataset& self) {
  nb::list splits;
  for (const auto split : self.manifest.Splits()) {
    const dataset::SplitInfo& info = self.manifest.splits[split];
    nb::list shards;
    for (const dataset::ShardInfo& shard : info.shards) {
      shards.append(nb::make_tuple(shard.id.Stem(), shard.records, shard.size));
    }
    splits.append(nb::make_tuple(std::string(SplitName(split)), info.class_counts, shards));
  }
  return splits;
}

nb::list FetchRecords(const dataset::Dataset& self, const std::string& split,
                      const std::vector<std::int64_t>& ids, double outage) {
  std::deque<std::tuple<std::string, std::string, std::vector<std::int64_t>>> fetched;
  const auto keep = [&](const dataset::ImageRecord& record, std::uint64_t /*offset*/) {
    fetched.emplace_back(record.encoded, record.filename, record.labels);
  };
  WithStorage(ReadingOptions(outage), [&](storage::Storage& storage) {
    dataset::FetchRecords(storage, self, self.SplitNamed(split), ids, keep);
  });
  nb::list records;
  for (; !fetched.empty(); fetched.pop_front()) {
    const auto& [encoded, filename, labels] = fetched.front();
    records.append(nb::make_tuple(Bytes(encoded), Bytes(filename), labels));
  }
  return records;
}

// Each record's hash of its image, file name and labels.
nb::list ListShard(const dataset::Dataset& self, const std::string& split, std::size_t number,
                   double outage) {
  std::vector<std::tuple<std::uint64_t, std::string, std::vector<std::int64_t>>> listed;
  const auto keep = [&](const dataset::ImageRecord& record, std::uint64_t /*offset*/) {
    listed.emplace_back(Hash(record.encoded), record.filename, record.labels);
  };
  WithStorage(ReadingOptions(outage), [&](storage::Storage& storage) {
    dataset::Reader(storage, self).Retrying([&] {
      listed.clear();
      dataset::ScanShard(storage, self, self.SplitNamed(split).shards.at(number), keep);
    });
  });
  nb::list records;
  for (const auto& [hash, filename, labels] : listed) {
    records.append(nb::make_tuple(hash, Bytes(filename), labels));
  }
  return records;
}

nb::bytes ReadSources(const dataset::Dataset& self, const std::string& split, std::size_t number,
                      double outage) {
  return Bytes(WithStorage(ReadingOptions(outage), [&](storage::Storage& storage) {
    const dataset::Reader reader(storage, self);
    const std::string file = self.SplitNamed(split).shards.at(number).id.SourcesFile();
    std::string text;
    reader.Pinned([&] { text = reader.Await(reader.Start(file), file, 0); });
    return text;
  }));
}

}  // namespace

storage::OpenOptions ReadingOptions(double outage_seconds) {
  const std::chrono::duration<double> outage(outage_seconds);
  return {.outage = std::chrono::ceil<std::chrono::milliseconds>(outage), .reached_before = true};
}

void BindDataset(nb::module_& module) {
  using dataset::Dataset;
  nb::class_<Dataset>(module, "Dataset")
      .def_static("open", OpenDataset)
      .def_static("restore", RestoreDataset)
      .def_prop_ro("folder", [](const Dataset& self) { return Bytes(self.folder); })
      .def_prop_ro("manifest", [](const Dataset& self) { return Bytes(self.pin->text()); })
      .def_prop_ro("version", [](const Dataset& self) { return self.pin->version(); })
      .def_prop_ro("classes", ClassesOf)
      .def_prop_ro("splits", SplitsOf)
      .def_prop_ro("multi_label", [](const Dataset& self) { return self.manifest.multi_label; })
      .def_prop_ro("image_size",
                   [](const Dataset& self) {
                     return nb::make_tuple(self.manifest.mean_width, self.manifest.mean_height);
                   })
      .def_prop_ro("options", [](const Dataset& self) { return self.manifest.options; })
      .def("records", FetchRecords)
      .def("sources", ReadSources)
      .def("list_shard", ListShard);
}

}  // namespace shardline::bindings
