#include "shardline/commands/cloud/beam_options.h"
#include "shardline/commands/commands.h"
#include "shardline/run/plan.h"

namespace shardline::commands {
namespace {

class EmbedCommand final : public Command {
 public:
  EmbedCommand() {
    AddPath("DATASET", request_.dataset, "A packed dataset");
    AddPath("FOLDER", request_.output,
            "A folder or gs:// path for the embeddings. Those already there are reused");
    options().Add("split", split_, options::Choice({"train", "validation", "test"}),
                  "Embed only this split (default: all)");
    request_.Declare(training_);
    for (const char* key : {"model", "weights", "size", "eval_crop", "batch_size", "device",
                            "precision", "xla", "threads", "outage"}) {
      options().Borrow(training_.At(key));
    }
    beam_.DeclareForTasks(options(), for_packing_);
  }

  Outcome Run(const Context& context) override {
    request_.options.head_only = true;
    request_.runtime.restart = true;  // FOLDER holds no run to go on with.
    if (beam_.runner != "local") request_.runtime.device = "cpu";  // As the workers are.
    Json description = DescribeRequest(context, "embed", request_);
    description["split"] = split_;
    AddBeam(description, beam_, {request_.dataset, request_.output});
    return HandOver(description);
  }

 private:
  run::Request request_;
  options::OptionList training_;
  std::string split_;
  BeamOptions beam_;
  options::OptionList for_packing_;
};

}  // namespace

CommandInfo EmbedInfo() {
  return {.name = "embed",
          .heading = kModelCommands,
          .summary = "Write a pretrained model's embedding of each image in a dataset",
          .example = "shardline embed ds/ features/ --model dinov2-base --size 224",
          .common = {"model", "size", "split"},
          .make = Make<EmbedCommand>};
}

}  // namespace shardline::commands
