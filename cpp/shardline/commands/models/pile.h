#pragma once

#include <string>

#include "shardline/commands/pack_and_train.h"
#include "shardline/pack/options.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {

// Images that need no labels become a hidden dataset in `folder`, all in train and of one class.
inline pack::Options PackingAPile(const std::string& images, const std::string& folder,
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
  return options;
}

// Sets `overwrite` if that dataset was made from other images.
inline void ReplaceIfStale(const Context& context, pack::Options& pile) {
  const std::optional<pack::Plan> saved = pack::ReadSavedPlan(context.storage, pile.dataset);
  if (!saved || pile.overwrite) return;
  pile.overwrite = PlanPacking(context, pile).fingerprint != saved->fingerprint;
}

}  // namespace shardline::commands
