#include "shardline/advise/names.h"
#include "shardline/commands/cloud/beam_options.h"
#include "shardline/commands/commands.h"
#include "shardline/commands/pack_and_train.h"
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
    options().Borrow(options::ListOf(request_),
                     {"model", "weights", "size", "eval_crop", "batch_size", "device", "precision",
                      "xla", "threads", "outage"});
    options().Heading("Images that are not packed");
    options().Borrow(options::ListOf(pile_),
                     {"resize", "ignore", "root", "path_column", "max_rejected", "range", "bands",
                      "background", "overwrite"});
    beam_.DeclareForTasks(options());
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
    if (beam_.runner == "local") {
      context.progress.Note(TrimSpace(PackHere(context, pile_).text));
    } else {
      // Workers get only the options that have flags, so it is settled here whether it is stale.
      const std::optional<pack::Plan> saved = pack::ReadSavedPlan(context.storage, pile_.dataset);
      if (saved && !pile_.overwrite) {
        pile_.overwrite = PlanPacking(context, pile_).fingerprint != saved->fingerprint;
      }
      description["pack_job"] = *DescribeBeamJob(context, beam_, pile_);
    }
    return HandOver(description);
  }

 private:
  pack::Options pile_;
  run::Request request_;
  std::string split_;
  BeamOptions beam_;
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
