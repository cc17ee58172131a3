// The steps of packing, one at a time, for shardline.beam. Values between them cross as bytes.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "bindings/bindings.h"
#include "shardline/base/json/json.h"
#include "shardline/base/threads/cores.h"
#include "shardline/pack/committing/claim.h"
#include "shardline/pack/committing/commit.h"
#include "shardline/pack/listing/batches.h"
#include "shardline/pack/listing/checksums.h"
#include "shardline/pack/planning/planner.h"
#include "shardline/pack/report.h"
#include "shardline/pack/writing/shard_writer.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/open.h"

namespace shardline::bindings {
namespace {

// What Beam is left to retry.
struct RetryableError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename Work>
auto Step(const Work& work) {
  try {
    return WithoutGil(std::cref(work));
  } catch (const Error& error) {
    if (!pack::WorthRetrying(error)) throw;
    throw RetryableError(Printable(error.what()));
  }
}

pack::Options ParseOptions(const std::string& json) {
  return pack::OptionsFromJson(ParseJson(json, "the options"));
}

pack::Plan ParsePlanBytes(const nb::bytes& plan) {
  return Step([text = View(plan)] { return pack::ParsePlan(text, "the plan"); });
}

std::string FormatReport(const pack::Report& report, std::vector<std::string> notes = {}) {
  for (const std::string& warning : report.plan.warnings) notes.push_back("warning: " + warning);
  return CompactJson({{"json", pack::ReportAsJson(report)},
                      {"text", pack::ReportAsText(report)},
                      {"notes", notes}});
}

struct NoteTaker final : Progress {
  void Note(std::string_view message) override { notes.emplace_back(message); }
  std::vector<std::string> notes;
};

std::unique_ptr<source::Source> OpenSource(storage::Storage& storage,
                                           const std::string& options_json, int ways) {
  return Step([&] {
    const pack::Options options = ParseOptions(options_json);
    return std::make_unique<source::Source>(storage, options.source,
                                            pack::SourceSettings(storage, options, ways));
  });
}

std::optional<nb::bytes> NextPart(source::Source& source) {
  const std::optional<source::Part> part = Step([&] { return source.NextPart(); });
  return part ? std::optional(Bytes(*part)) : std::nullopt;
}

std::optional<nb::bytes> NextBatch(pack::PartListing& listing) {
  const std::optional<std::string> batch = Step([&] { return listing.Next(); });
  return batch ? std::optional(Bytes(*batch)) : std::nullopt;
}

std::string MergeSummaries(const std::vector<std::string>& summaries) {
  return Step([&] {
    pack::Summary merged;
    for (const std::string& summary : summaries) merged.Merge(pack::DecodeSummary(summary));
    return pack::EncodeSummary(merged);
  });
}

// Returns the claimed plan and None, or None and the report when there is nothing to write.
nb::tuple PlanStep(storage::Storage& storage, const std::string& options_json,
                   const std::string& overview_json, const std::string& summary) {
  const pack::Report report = Step([&] {
    const Json overview = ParseJson(overview_json, "the overview");
    pack::Plan plan =
        pack::MakePlan(storage, pack::SettleSplitBy(storage, ParseOptions(options_json)),
                       source::OverviewFromJson(overview), pack::DecodeSummary(summary));
    return pack::Begin(storage, std::move(plan), {}, overview.value("job", ""));
  });
  if (!report.NeedsWriting()) return nb::make_tuple(nb::none(), FormatReport(report));
  return nb::make_tuple(Bytes(pack::FormatPlan(report.plan)), nb::none());
}

// The steps that follow from a plan, which it parses once.
class PlannedSteps {
 public:
  PlannedSteps(storage::Storage& storage, const nb::bytes& plan, int threads)
      : storage_(storage), plan_(ParsePlanBytes(plan)), shards_(dataset::AllShards(plan_.shards)) {
    plan_.options.threads = threads;
    writer_.emplace(storage_, plan_, silence_);
  }

  std::size_t shard_count() const { return shards_.size(); }

  nb::list Assign(const nb::bytes& batch) const {
    nb::list pairs;
    for (const auto& [shard, entries] :
         Step([&, bytes = View(batch)] { return pack::SplitByShard(bytes, plan_); })) {
      pairs.append(nb::make_tuple(shard, Bytes(entries)));
    }
    return pairs;
  }

  // Returns the counts of records, rejections and bytes.
  nb::tuple Write(std::size_t shard, const nb::bytes& batch) {
    const pack::Receipt receipt = Step([&, bytes = View(batch)] {
      return writer_->Write(shards_.at(shard), source::DecodeBatch(bytes));
    });
    return nb::make_tuple(receipt.shard.records, receipt.rejections.size(), receipt.shard.size);
  }

  std::string Commit() {
    return Step([&] {
      NoteTaker warnings;
      const pack::Report report = pack::Commit(storage_, plan_, warnings);
      return FormatReport(report, warnings.notes);
    });
  }

 private:
  storage::Storage& storage_;
  pack::Plan plan_;
  std::vector<dataset::ShardId> shards_;
  Progress silence_;
  std::optional<pack::ShardWriter> writer_;
};

// Keeps what an earlier attempt put there.
void PutOnce(storage::Storage& storage, const nb::bytes& path, const std::string& text) {
  Step([&, name = std::string(View(path))] { storage::TryWriteObject(storage, name, text); });
}

std::optional<std::string> TakeIfPresent(storage::Storage& storage, const nb::bytes& path) {
  const std::string name(View(path));
  return WithoutGil([&] {
    std::optional<std::string> text = storage::ReadIfPresent(storage, name);
    if (text) storage.Delete(name);
    return text;
  });
}

}  // namespace

void BindSteps(nb::module_& module) {
  nb::module_ steps = module.def_submodule("steps");
  const nb::exception<RetryableError> retryable(steps, "RetryableError");
  steps.def("usable_cores", UsableCores);
  steps.def("merge_summaries", MergeSummaries);
  steps.def("check_options", [](const std::string& json) {
    return CompactJson(pack::OptionsToJson(ParseOptions(json)));
  });

  nb::class_<source::Source>(steps, "Source")
      .def("next_part", NextPart)
      .def("overview", [](const source::Source& source) {
        return CompactJson(source::OverviewToJson(source.overview()));
      });

  nb::class_<storage::Storage>(steps, "Storage")
      .def_static("open",
                  [](double reads) {
                    return storage::Open({.max_reads_per_second = reads, .stop = ExitToken()});
                  })
      .def("open_source", OpenSource, nb::keep_alive<0, 1>())
      .def("plan", PlanStep)
      .def("put_once", PutOnce)
      .def("take", TakeIfPresent);

  nb::class_<pack::PartListing>(steps, "PartListing")
      .def(
          "__init__",
          [](pack::PartListing* self, storage::Storage& storage, const nb::bytes& part,
             const std::string& options) {
            new (self) pack::PartListing(storage, std::string(View(part)), ParseOptions(options));
          },
          nb::keep_alive<1, 2>())
      .def("next", NextBatch)
      .def("summary", [](const pack::PartListing& listing) {
        return Step([&] { return pack::EncodeSummary(listing.summary()); });
      });

  nb::class_<PlannedSteps>(steps, "Planned")
      .def(nb::init<storage::Storage&, const nb::bytes&, int>(), nb::keep_alive<1, 2>())
      .def_prop_ro("shard_count", &PlannedSteps::shard_count)
      .def("assign", &PlannedSteps::Assign)
      .def("write", &PlannedSteps::Write)
      .def("commit", &PlannedSteps::Commit);
}

}  // namespace shardline::bindings
