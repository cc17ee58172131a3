#pragma once

#include <string>

#include "shardline/commands/command.h"
#include "shardline/dataset/format/layout.h"
#include "shardline/pack/options.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {

// Images that need no labels become a hidden dataset in `folder`, all in train and of one class.
inline pack::Options PackingAPile(storage::Storage& storage, const std::string& images,
                                  const std::string& folder, pack::Options options = {}) {
  options.source.source = storage::Canonical(images);
  options.dataset = storage::Join(storage::Canonical(folder), ".images");
  options.source.layout = "{class=image}**";
  options.source.as_read = true;
  options.source.group_by = "none";
  options.split = pack::Shares{{1, 0, 0}};
  // The feature cache knows an image by its stored bytes, so they are those that `run` would store.
  options.progressive = pack::Progressive::kBaseline;
  options.resize = options.resize.value_or(0);
  // The images may have changed since.
  options.overwrite |=
      storage.Stat(storage::Join(options.dataset, dataset::kManifestFile)).has_value();
  return options;
}

}  // namespace shardline::commands
