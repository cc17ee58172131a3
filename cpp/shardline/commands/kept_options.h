#pragma once

// What one `run` was told about its images holds for the next on the same OUTPUT. Otherwise a plain
// weekly run would bring back withdrawn photos and wrong labels, and split patients up.

#include <functional>
#include <string>
#include <vector>

#include "shardline/commands/command.h"
#include "shardline/commands/pack_and_train.h"

namespace shardline::commands {

class KeptOptions {
 public:
  // Adds --forget. `list` has the command's other options, and must outlive this.
  void Declare(options::OptionList& list);

  // Gives `job` the last run's options that were not given again, then calls `work`, whose errors
  // gain the --forget that gets past them. `output` is canonical.
  Outcome Around(const Context& context, const std::string& output, PackAndTrain& job,
                 const std::function<Outcome()>& work) const;

 private:
  Json StillInForce(Json earlier) const;
  void RequireNoLostLines(storage::Storage& storage, const Json& earlier,
                          const source::Options& now) const;
  Suggestions WaysPast(const Error& error, const Json& kept) const;
  void Forget(const std::string& key, Suggestion& way) const;

  const options::OptionList* given_ = nullptr;
  std::vector<std::string> forgotten_;  // Keys, or "all".
};

}  // namespace shardline::commands
