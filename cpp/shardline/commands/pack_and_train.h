#pragma once

#include "shardline/commands/command.h"
#include "shardline/pack/pack.h"
#include "shardline/run/acceptance.h"
#include "shardline/run/plan.h"

namespace shardline::commands {

// Packing followed by training.
struct PackAndTrain {
  pack::Options pack;
  run::Request train;

  // All but the paths. --seed and --threads serve both.
  void Declare(options::OptionList& list) {
    pack::Declare(list, pack);
    train.Declare(list);
    list.At("seed").help = "Seeds the splits, the order, the weights and augmentation (default 0)";
  }

  bool StartsAfresh() const { return pack.overwrite || train.runtime.restart; }

  // The same job, writing to `folder`. Throws kUsage if the options contradict each other.
  PackAndTrain In(const run::Folder& folder) const {
    PackAndTrain job = *this;
    job.pack.dataset = job.train.dataset = folder.Path(run::Item::kDataset);
    job.train.output = folder.Path();
    job.train.runtime.restart |= pack.overwrite;
    if (folder.number > 1) run::FillIn(job.train.runtime.features, folder.Features());
    pack::Check(job.pack);
    return job;
  }

  // Unless --progressive says, a new dataset is recoded, and one that was begun stays as it is.
  PackAndTrain ContinuingIn(storage::Storage& storage, const run::Folder& folder) const {
    PackAndTrain job = In(folder);
    if (pack.progressive) return job;
    const auto saved = pack.overwrite ? std::nullopt : folder.SavedPlan(storage);
    job.pack.progressive = saved ? saved->options.progressive : pack::Progressive::kBaseline;
    return job;
  }

  // Unless --reuse names another, unchanged images come from an earlier run.
  PackAndTrain ReusingIn(storage::Storage& storage, const run::Folder& folder) const {
    PackAndTrain job = ContinuingIn(storage, folder);
    job.train.in_series = true;
    if (job.pack.reuse.empty()) job.pack.reuse = folder.DatasetToReuse(storage);
    const std::optional<run::Folder> accepted = run::AcceptedRun(storage, folder.output);
    if (accepted && accepted->Path() != folder.Path()) {
      job.train.previous = accepted->Path();
      const run::ModelFolder model{accepted->Path(run::Item::kModel)};
      if (storage.Stat(model.Card())) run::FillIn(job.pack.classes_like, model.Card());
    }
    return job;
  }
};

// Lists the source, and says what packing it would do.
inline pack::Plan PlanPacking(const Context& context, pack::Options options) {
  options.dry_run = true;
  return pack::Pack(context.storage, options, context.progress).plan;
}

}  // namespace shardline::commands
