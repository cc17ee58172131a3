#include "shardline/commands/commands.h"
#include "shardline/dataset/dataset.h"
#include "shardline/run/plan.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

constexpr int kEnoughForCrops = 448;

class TrainCommand final : public Command {
 public:
  TrainCommand() {
    AddPath("DATASET", request_.dataset, "A packed dataset");
    AddPath("OUTPUT", request_.output,
            "A folder or gs:// path for the model. An unfinished run there resumes");
    options().Add("dry_run", dry_run_, "Print the job description as JSON, and train nothing");
    options().Add("compile_for", compile_for_, options::Text("ACCELERATOR"),
                  "Only check that training would compile and fit on this TPU, such as tpu-v5e:16");
    request_.Declare(options());
  }

  Outcome Run(const Context& context) override {
    std::optional<pack::Options> pile;
    if (std::string& path = request_.options.pile;
        !path.empty() && !HoldsDataset(context.storage, path)) {
      pile = PackingAPile(path, request_.output, {.resize = kEnoughForCrops});
      path = pile->dataset;
    }
    const Json description =
        compile_for_.empty() ? DescribeRequest(context, "train", request_) : ForCompiling(context);
    if (dry_run_) return {description, PrettyJson(description)};
    if (compile_for_.empty()) {
      run::FolderAt(storage::Canonical(request_.output)).RequireOurs(context.storage);
    }
    if (pile) PackPile(context, *pile);
    return HandOver(description);
  }

 private:
  void PackPile(const Context& context, pack::Options& pile) const {
    // A run keeps the images that it began with, since its scores leave those out.
    const run::Folder folder = run::FolderAt(storage::Canonical(request_.output));
    const bool has_begun =
        !request_.runtime.restart && folder.Has(context.storage, run::Item::kOptions);
    if (has_begun && HoldsDataset(context.storage, pile.dataset)) return;
    const dataset::Dataset labelled =
        dataset::Open(context.storage, storage::Canonical(request_.dataset));
    pile.rendering = pack::RenderingFromJson(Json::parse(labelled.manifest.options));
    context.progress.Note(TrimSpace(PackHere(context, pile).text));
  }

  Json ForCompiling(const Context& context) {
    const advise::Catalogue catalogue = advise::LoadCatalogue("");
    const advise::Machine machine = advise::Resolve(catalogue, compile_for_, 1, "");
    if (machine.kind != advise::Kind::kTpu || request_.runtime.backend == "tensorflow") {
      throw Error(ErrorKind::kUsage,
                  "--compile-for takes a TPU, such as tpu-v5e:16, and compiles with JAX. For other "
                  "hardware, `shardline advise` estimates the memory");
    }
    request_.runtime.backend = "jax";
    run::Facts facts = run::FactsOf(
        machine, advise::WorkloadOf(dataset::Open(context.storage, request_.dataset).manifest));
    facts.on_jax = facts.offline = true;
    const run::Plan plan =
        run::MakePlan(context.storage, run::Checked(context.storage, request_), facts);
    Json description = Describe(context, "train", {{"plan", run::PlanToJson(plan)}});
    description["compile_for"] = advise::MachineToJson(machine);
    description["compile_for"]["memory_gb"] = FamilyNamed(catalogue, machine.family).memory_gb;
    return description;
  }

  run::Request request_;
  bool dry_run_ = false;
  std::string compile_for_;
};

}  // namespace

CommandInfo TrainInfo() {
  return {.name = "train",
          .heading = kModelCommands,
          .summary = "Train a classifier on a dataset",
          .example =
              "shardline train ds/ out/\n"
              "  shardline train ds/ out/ --model hf://timm/resnet18.a1_in1k --epochs 5",
          .common = {"model", "epochs", "size", "batch_size", "learning_rate", "weights", "teacher",
                     "restart"},
          .make = Make<TrainCommand>};
}

}  // namespace shardline::commands
