#include "shardline/commands/commands.h"
#include "shardline/source/text/names.h"

namespace shardline::commands {
namespace {

class ExportCommand final : public Command {
 public:
  ExportCommand() {
    AddPath("OUTPUT", output_, "The folder that train or run wrote");
    AddPath("FILE", file_, "Where the export goes; for savedmodel, a folder of numbered versions");
    options().Add("format", format_, options::Choice({"onnx", "litert", "keras", "savedmodel"}),
                  "The format to write (default: from FILE's ending, .onnx, .tflite or .keras)");
    options().Add("int8", int8_,
                  "Round an ONNX or LiteRT model's weights to 8 bits, for a quarter of the size");
    options().Add("any_size", any_size_,
                  "For onnx: take one picture of any size, and crop and resize it as training did");
    options().Add("target_precision", target_precision_, options::Number(0, 1),
                  "Add an output, sure, which is true where this share of answers is right");
    options().Add("max_loss", max_loss_, options::Number(0, 101),
                  "Refuse an int8 model that loses this many points of accuracy (default 2)");
    options().Add("top", top_, options::WholeNumber(1, 1 << 30),
                  "For savedmodel: answer with only the N likeliest classes by default");
    options().Add("model", model_, options::Text("MODULE:FUNCTION"),
                  "For keras: the function that built it, if it has layers of its own");
    options().Add("dataset", dataset_, options::Path("DATASET"),
                  "Images to check it on (default: those it was trained on)");
  }

  Outcome Run(const Context& context) override {
    if (format_.empty()) format_ = FormatOfFile();
    const auto require = [&](bool given, std::string_view flag, std::string_view format) {
      if (given && format_ != format)
        throw Error(ErrorKind::kUsage, "{} needs --format {}", flag, format);
    };
    if (int8_ && format_ != "onnx" && format_ != "litert")
      throw Error(ErrorKind::kUsage, "--int8 needs --format litert or onnx");
    require(any_size_, "--any-size", "onnx");
    require(!model_.empty(), "--model", "keras");
    require(top_ > 0, "--top", "savedmodel");
    return HandOver(Describe(context, "export",
                             {{"output", TrainedModel(context, output_)},
                              {"file", JobPath(file_)},
                              {"format", format_},
                              {"int8", int8_},
                              {"any_size", any_size_},
                              {"target_precision", target_precision_},
                              {"max_loss", max_loss_},
                              {"top", top_},
                              {"model", EscapeBytes(model_)},
                              {"dataset", EscapeBytes(dataset_)}}));
  }

 private:
  std::string FormatOfFile() const {
    std::string ending = source::ExtensionOf(file_);
    if (ending == "onnx" || ending == "keras") return ending;
    if (ending == "tflite") return "litert";
    throw Error(ErrorKind::kUsage,
                "{} does not end in .onnx, .tflite or .keras. Give --format onnx, litert, keras or "
                "savedmodel",
                Printable(file_));
  }

  std::string output_;
  std::string file_;
  std::string format_;
  std::string model_;
  std::string dataset_;
  bool int8_ = false;
  bool any_size_ = false;
  double target_precision_ = 0;
  double max_loss_ = 2;
  int top_ = 0;
};

}  // namespace

CommandInfo ExportInfo() {
  return {.name = "export",
          .heading = kModelCommands,
          .summary = "Convert a trained model for a server, a phone or Keras",
          .example = "shardline export out/ model.tflite --int8",
          .common = {"format", "int8", "any_size", "target_precision"},
          .make = Make<ExportCommand>};
}

}  // namespace shardline::commands
