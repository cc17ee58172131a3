#include "shardline/advise/names.h"
#include "shardline/commands/cloud/beam_options.h"
#include "shardline/commands/commands.h"
#include "shardline/commands/models/pile.h"
#include "shardline/commands/models/scored_images.h"
#include "shardline/run/plan.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

class EmbedCommand final : public Command {
 public:
  EmbedCommand() {
    AddPath("DATASET", request_.dataset,
            "A packed dataset, or images that need no labels: a folder, an archive or a list");
    AddPath("FOLDER", request_.output,
            "A folder or gs:// path for the embeddings. Those already there are reused");
    options().Add("split", split_, options::Choice({"train", "validation", "test"}),
                  "Embed only this split (default: all)");
    request_.Declare(training_);
    for (const char* key : {"model", "weights", "size", "eval_crop", "batch_size", "device",
                            "precision", "xla", "threads", "outage"}) {
      options().Borrow(training_.At(key));
    }
    pack::Declare(packing_, pile_);
    options().Heading("Images that are not packed");
    for (const char* key : {"resize", "ignore", "root", "path_column", "max_rejected", "range",
                            "bands", "background", "overwrite"}) {
      options().Borrow(packing_.At(key));
    }
    beam_.DeclareForTasks(options(), for_packing_);
  }

  Outcome Run(const Context& context) override {
    request_.options.head_only = true;
    request_.runtime.restart = true;  // FOLDER holds no run to go on with.
    if (beam_.runner != "local") request_.runtime.device = "cpu";  // As the workers are.
    if (beam_.runner != "local" && !run::IsAuto(request_.options) &&
        !advise::IsDinov2(request_.options.model)) {
      throw Error(ErrorKind::kUsage,
                  "only dinov2-small and dinov2-base run on Beam's workers. Choose one as --model, "
                  "or leave out --runner");
    }
    const bool is_packed = HoldsDataset(context.storage, storage::Canonical(request_.dataset));
    if (!is_packed) {
      pile_ = PackingAPile(request_.dataset, request_.output, pile_);
      if (!split_.empty() && split_ != "train")
        throw Error(ErrorKind::kUsage, "--split is for a packed dataset. Leave it out");
      request_.dataset = pile_.dataset;
    }
    Json description = DescribeRequest(context, "embed", request_);
    description.update({{"split", split_}, {"is_labelled", is_packed}});
    AddBeam(description, beam_, {request_.dataset, request_.output});
    if (is_packed) return HandOver(description);
    Check(beam_, pile_);
    ReplaceIfStale(context, pile_);
    if (const auto job = DescribeBeamJob(context, beam_, pile_)) {
      description["pack_job"] = *job;
    } else {
      context.progress.Note(TrimSpace(PackHere(context, pile_).text));
    }
    return HandOver(description);
  }

 private:
  pack::Options pile_;
  options::OptionList packing_;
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
          .summary = "Write a pretrained model's embedding of each image, labelled or not",
          .example = "shardline embed ds/ features/ --model dinov2-base --size 224",
          .common = {"model", "size", "split"},
          .make = Make<EmbedCommand>};
}

}  // namespace shardline::commands
