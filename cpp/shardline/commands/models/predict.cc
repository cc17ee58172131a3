#include "shardline/commands/cloud/beam_options.h"
#include "shardline/commands/commands.h"

namespace shardline::commands {
namespace {

class PredictCommand final : public Command {
 public:
  PredictCommand() {
    options::OptionList& list = options();
    AddPath("OUTPUT", output_, "The folder that train or run wrote");
    AddPath("IMAGE", images_, "Files, folders, gs:// prefixes, label files or packed datasets");
    list.Add("format", format_, options::Choice({"text", "jsonl", "csv"}),
             "How to write each image's line (default text, or jsonl with --out)");
    list.Add("top", top_, options::WholeNumber(1, 1 << 30),
             "How many classes JSON lists for an image (default 5)");
    list.Add(
        "out", out_, options::Path("DIR"),
        "Write the predictions to files in this folder. The same command brings them up to date");
    list.Add("batch_size", batch_size_, options::WholeNumber(1, 1 << 16),
             "Images in a batch (default 64)");
    list.Add("device", device_, options::Choice({"auto", "cpu", "gpu", "tpu"}),
             "Where the model runs (default: a GPU if there is one)");
    list.Add("exact", exact_, options::Switch(),
             "Never take a clear answer from int8, as the default model does for many images");
    list.Add("target_precision", target_precision_, options::Number(0, 1),
             "Say \"not sure\" where needed for this share of the other answers to be right");
    list.Add("explain", explain_, options::Path("DIR"),
             "Write a heat map of where the model looked in each image to this folder");
    list.Add("pick", pick_, options::WholeNumber(1, 2000),
             "Print only the N images that are most worth labelling, as a label file to fill in");
    AddThreads(threads_);
    list.Add("split", split_, options::Choice({"train", "validation", "test"}),
             "Take only this split of a packed dataset (default: all)");
    list.Add("root", root_, options::Path("DIR"),
             "The folder that a label file's paths start from (default: its own)");
    list.Add("path_column", path_column_, options::Text("COLUMN", "str | int"),
             "A label file's column of paths");
    beam_.DeclareForTasks(list);
  }

  Outcome Run(const Context& context) override {
    if (context.json && format_ != "text" && out_.empty()) {
      throw Error(ErrorKind::kUsage, "--json and --format {} contradict each other. Give only one",
                  format_);
    }
    if (beam_.runner != "local" && out_.empty()) {
      throw Error(ErrorKind::kUsage, "--runner {} needs --out DIR, for the workers to write to",
                  beam_.runner);
    }
    if (!out_.empty() && (pick_ > 0 || !explain_.empty())) {
      throw Error(ErrorKind::kUsage, "--explain and --pick do not go with --out. Leave it out");
    }
    if (pick_ > 0 && (format_ == "jsonl" || !explain_.empty())) {
      throw Error(ErrorKind::kUsage, "--pick prints a CSV file. Leave out --format and --explain");
    }
    std::vector<std::string> paths = images_;
    paths.insert(paths.end(), {output_, out_, root_});
    Json on_beam = Json::object();
    AddBeam(on_beam, beam_, paths);
    Json description = Describe(context, "predict",
                                {{"output", TrainedModel(context, output_)},
                                 {"images", NamesToJson(images_)},
                                 {"format", format_},
                                 {"top", top_}});
    for (const char* key : {"out", "batch_size", "device", "exact", "threads", "split", "root",
                            "path_column", "target_precision", "explain", "pick"}) {
      if (options().Given(key)) description[key] = options().At(key).write();
    }
    description.update(on_beam);
    return HandOver(description);
  }

 private:
  std::string output_;
  std::vector<std::string> images_;
  std::string format_ = "text";
  int top_ = 5;
  std::string out_;
  int batch_size_ = 0;
  std::string device_;
  bool exact_ = false;
  double target_precision_ = 0;
  std::string explain_;
  int pick_ = 0;
  int threads_ = 0;
  std::string split_;
  std::string root_;
  std::string path_column_;
  BeamOptions beam_;
};

}  // namespace

CommandInfo PredictInfo() {
  return {.name = "predict",
          .heading = kFirstCommands,
          .summary = "Classify images with a trained model",
          .example =
              "shardline predict out/ photos/ --format csv > answers.csv\n"
              "  shardline predict out/ gs://photos/new --out gs://photos/answers",
          .common = {"format", "out", "explain", "pick", "target_precision"},
          .make = Make<PredictCommand>};
}

}  // namespace shardline::commands
