#pragma once

// The images that `evaluate` and `compare` take: a dataset, or any source, which is then packed
// into a temporary one.

#include <string>

#include "shardline/commands/command.h"
#include "shardline/pack/options.h"

namespace shardline::commands {

class ScoredImages {
 public:
  std::string& path() { return pack_.source.source; }

  // The options for reading a source.
  void Declare(options::OptionList& list);

  // Adds "dataset" to a job's description, and "temporary" if the job is to delete that. The
  // images are rendered as they were for the model in that folder.
  void AddTo(Json& description, const Context& context, const std::string& model);

 private:
  pack::Options pack_;
};

}  // namespace shardline::commands
