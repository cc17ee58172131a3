#pragma once

// Each SOURCE of a job is read as if it were alone, so that adding one changes no other.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "shardline/source/drivers/driver.h"

namespace shardline::source {

// The options for each SOURCE alone. The first keeps --validation and --test.
std::vector<Options> OptionsOfEach(ArchiveView& storage, const Options& options);

// One SOURCE, with a driver of each kind.
class OpenedSource {
 public:
  using Drivers = std::vector<std::pair<const Kind*, std::unique_ptr<Driver>>>;

  // `labelled_elsewhere` says that another SOURCE is a label file.
  OpenedSource(ArchiveView& storage, const Options& options, const Settings& settings,
               std::vector<std::string> classes, bool labelled_elsewhere);

  const Context& context() const { return context_; }
  const Options& options() const { return context_.options; }
  const Drivers& drivers() const { return drivers_; }
  const Kind& kind() const { return *kind_; }
  bool has_label_files() const { return !context_.labels.source().files.empty(); }

  // But for its extent.
  Overview overview() const;

 private:
  void AddLocations();

  Context context_;
  Drivers drivers_;
  const Kind* kind_ = nullptr;
  std::string description_;
};

}  // namespace shardline::source
