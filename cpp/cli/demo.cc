#include <memory>

#include "cli/command.h"
#include "cli/demo_images.h"
#include "cli/run.h"
#include "shardline/storage/open.h"
#include "shardline/storage/path.h"

namespace shardline::cli {
namespace {

struct DemoFlags {
  std::string folder = "shardline-demo";
  RunFlags run = {.train = {.model = "small", .epochs = 12, .size = 32, .batch_size = 32}};
};

void RunDemo(DemoFlags flags) {
  const std::string folder = storage::Canonical(flags.folder);
  const std::string images = storage::Join(folder, "images");
  fmt::print(stderr, "Drawing shapes, and a few bad files, in {}\n", Printable(images));
  WriteDemoImages(*storage::Open(), images);
  flags.run.pack.source.source = images;
  flags.run.train.output = folder;
  PackAndTrain(flags.run);
}

}  // namespace

void AddDemo(CLI::App& program) {
  const auto flags = std::make_shared<DemoFlags>();
  CLI::App& command =
      AddCommand(program, "demo", "Pack and train on generated images, with no network",
                 "shardline demo", [flags] { RunDemo(*flags); });
  command.add_option("DIR", flags->folder, "Where it all goes")->capture_default_str();
  AddRunFlags(command, flags->run);
}

}  // namespace shardline::cli
