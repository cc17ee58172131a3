#include "shardline/pack/pack.h"
#include "shardline/commands/cloud/beam_options.h"
#include "shardline/commands/commands.h"
#include "shardline/commands/destination.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

class PackCommand final : public Command {
 public:
  PackCommand() {
    AddPath(
        "SOURCE", pack_.source.source,
        "The images: a folder for each class, a label file, a zip or tar, or 'SHARDS*' in quotes");
    AddPath("DATASET", pack_.dataset, "A new or empty folder, or a gs:// path");
    pack::Declare(options(), pack_);
    beam_.Declare(options());
    beam_.DeclareLimit(options());
  }

  Outcome Run(const Context& context) override {
    pack_.dataset = storage::Canonical(pack_.dataset);
    pack::Check(pack_);
    Check(beam_, pack_);
    const Destination destination{pack_.dataset, "DATASET"};
    // Perhaps only Beam's workers can reach the bucket. They write to no folder that holds files.
    if (beam_.runner == "local" || storage::Scheme(pack_.dataset).empty()) {
      RefuseSource(context.storage, destination, pack_.source);
    } else {
      RefuseSourceByName(destination);
    }
    if (const auto job = DescribeBeamJob(context, beam_, pack_)) return HandOver(*job);
    return PackHere(context, pack_);
  }

 private:
  pack::Options pack_;
  BeamOptions beam_;
};

}  // namespace

Outcome PackHere(const Context& context, const pack::Options& options) {
  const pack::Report report = pack::Pack(context.storage, options, context.progress);
  return {pack::ReportAsJson(report), pack::ReportAsText(report)};
}

pack::Options PackingAPile(const std::string& images, const std::string& folder,
                           pack::Options options) {
  options.source.source = storage::Canonical(images);
  options.dataset = storage::Join(storage::Canonical(folder), ".images");
  options.source.layout = "{class=image}**";
  options.source.as_read = true;
  options.source.group_by = "none";
  options.split = pack::Shares{{1, 0, 0}};
  // The feature cache knows an image by its stored bytes, so they are those that `run` would store.
  options.progressive = pack::Progressive::kBaseline;
  options.resize = options.resize.value_or(0);
  options.replaces_stale = true;
  return options;
}

bool HoldsDataset(storage::Storage& storage, const std::string& path) {
  return storage.Stat(storage::Join(path, dataset::kPlanFile)) ||
         (storage.Stat(storage::Join(path, dataset::kManifestFile)) &&
          storage.Stat(storage::Join(path, dataset::kTfdsInfoFile)));
}

CommandInfo PackInfo() {
  return {.name = "pack",
          .heading = kDatasetCommands,
          .summary = "Check images and write them as a dataset of sharded TFRecords",
          .example =
              "shardline pack photos/ dataset/ --resize 256\n"
              "  shardline pack photos/ new.csv more.zip dataset/",
          .common = {"resize", "split", "layout", "dry_run", "exclude", "reuse", "overwrite"},
          .make = Make<PackCommand>};
}

}  // namespace shardline::commands
