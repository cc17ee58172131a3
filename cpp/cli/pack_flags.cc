#include "cli/pack_flags.h"

#include <algorithm>
#include <csignal>

#include "cli/interrupt.h"
#include "cli/source_flags.h"
#include "shardline/base/console_progress.h"
#include "shardline/pack/pack.h"
#include "shardline/storage/open.h"

namespace shardline::cli {
namespace {

std::string OptionKey(std::string flag) {
  std::ranges::replace(flag, '-', '_');
  return flag.substr(2);
}

}  // namespace

void AddPackFlags(CLI::App& command, PackFlags& flags) {
  const auto add = [&](const std::string& flag, const std::string& type, const std::string& help) {
    const auto store = [&flags, key = OptionKey(flag)](const std::string& value) {
      flags.given[key] = EscapeBytes(value);
    };
    command.add_option_function<std::string>(flag, store, help)->type_name(type);
  };
  const auto add_switch = [&](const std::string& flag, const std::string& help) {
    const auto store = [&flags, key = OptionKey(flag)](std::int64_t count) {
      flags.given[key] = count > 0;
    };
    command.add_flag_function(flag, store, help);
  };
  add("--split", "SHARES",
      "For images whose source names no split (default train=0.8,validation=0.1,test=0.1); "
      "train=1 for none");
  add_switch("--stratify", "Give each class exactly those shares");
  add("--resize", "N|keep", "Shrink the shorter side to N pixels; never enlarges (default keep)");
  add("--format", "jpeg|png", "For images that cannot be stored as they are (default jpeg)");
  add("--quality", "1-100", "JPEG quality for those images (default 90)");
  add("--classes", "FILE", "Class names, one a line, in the order of their ids");
  add("--shards", "N", "Shards per split (default: about 128 MB each)");
  add("--seed", "S", "Decides the splits and the order (default 0)");
  add("--threads", "N", "Default: every core this process may use");
  add("--max-rejected", "SHARE",
      "Stop when over this share and over 20 files are bad (default 5%)");
  add("--reuse", "DATASET", "Take unchanged images from this earlier dataset, not from the source");
  add_switch("--overwrite", "Replace the dataset that is there");
  add_switch("--dry-run", "Show the layout, classes, splits and shards, and write nothing");
  AddSourceFlags(command, flags.source);
}

pack::Options PackOptions(const PackFlags& flags) {
  Json json = source::OptionsToJson(flags.source);
  json.update(flags.given);
  json["dataset"] = EscapeBytes(flags.dataset);
  return pack::OptionsFromJson(json);
}

pack::Report PackHere(const pack::Options& options) {
  SayOnInterrupt("\nInterrupted. Finished shards are kept: run the same command to resume.\n");
  std::signal(SIGXFSZ, SIG_IGN);  // A file-size limit then fails the write, with a message.
  ConsoleProgress progress;
  return pack::Pack(*storage::Open(), options, progress);
}

}  // namespace shardline::cli
