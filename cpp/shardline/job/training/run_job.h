#pragma once

#include "shardline/job/training/run_folder.h"
#include "shardline/job/training/train_job.h"
#include "shardline/pack/options.h"

namespace shardline::job {

// Packing followed by training.
struct RunJob {
  pack::Options pack;
  TrainJob train;

  // All but the paths. --seed and --threads serve both.
  void Declare(options::OptionList& list) {
    pack::Declare(list, pack);
    train.Declare(list);
    list.At("seed").help = "Seeds the splits, the order, the weights and augmentation (default 0)";
  }

  // The same job, writing to `folder`. Throws kUsage if the options contradict each other.
  RunJob In(const RunFolder& folder) const {
    RunJob job = *this;
    job.pack.dataset = job.train.dataset = folder.Dataset();
    job.train.output = folder.Path();
    job.train.runtime.restart |= pack.overwrite;
    if (folder.number > 1) FillIn(job.train.runtime.features, folder.Features());
    pack::Check(job.pack);
    return job;
  }

  // Unless --progressive says, a new dataset is recoded, and one that was begun stays as it is.
  RunJob ContinuingIn(storage::Storage& storage, const RunFolder& folder) const {
    RunJob job = In(folder);
    if (pack.progressive) return job;
    const auto saved = pack.overwrite ? std::nullopt : folder.SavedPlan(storage);
    job.pack.progressive = saved ? saved->options.progressive : pack::Progressive::kBaseline;
    return job;
  }

  // Unless --reuse names another, unchanged images come from an earlier run.
  RunJob ReusingIn(storage::Storage& storage, const RunFolder& folder) const {
    RunJob job = ContinuingIn(storage, folder);
    job.train.audits = true;
    if (job.pack.reuse.empty()) job.pack.reuse = folder.DatasetToReuse(storage);
    if (const auto previous = folder.number > 1
                                  ? LatestFinishedRun(storage, folder.output, folder.number)
                                  : std::nullopt) {
      job.train.previous = previous->Path();
    }
    return job;
  }
};

}  // namespace shardline::job
