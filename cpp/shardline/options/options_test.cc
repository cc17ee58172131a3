#include "shardline/options/option_list.h"
#include "shardline/storage/objects.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::options {
namespace {

struct Sample {
  std::string folder;
  int epochs = 3;
  std::optional<double> rate;
  bool quick = false;
  std::vector<std::string> labels;
  double erase = 0.25;
  OptionList list;

  Sample() {
    list.Add("folder", folder, TypedPath(""), "").Positional("FOLDER").Required();
    list.Add("epochs", epochs, WholeNumber(1, 100), "");
    list.Add("rate", rate, Number(0, 1), "");
    list.Add("quick", quick, "");
    list.Add("label", labels, Text("K=V"), "");
    list.Add("erase", erase, Number(0, 1), "").Formerly(0);
  }

  Json Read(const std::string& arguments) {
    list.Read(Json::parse(arguments), "sample");
    return list.ToJson();
  }
};

TEST(OptionList, TextAndTypedValuesAgree) {
  const Json typed = Sample().Read(
      R"({"folder": "a", "epochs": 7, "rate": 1e-4, "quick": true, "label": {"a": 1, "b": "c"}})");
  EXPECT_EQ(typed, Json::parse(R"({"folder": "a", "epochs": 7, "rate": 1e-4, "quick": true,
                                   "label": ["a=1", "b=c"], "erase": 0.25})"));
  EXPECT_EQ(typed, Sample().Read(R"({"folder": "a", "epochs": " 7", "rate": "0.0001",
                                     "quick": "yes", "label": ["a=1,b=c"], "erase": null})"));
}

TEST(OptionList, AnOptionAtItsFormerValueIsNotWritten) {
  EXPECT_FALSE(Sample().Read(R"({"folder": "a", "erase": 0})").contains("erase"));
  EXPECT_EQ(Sample().Read(R"({"folder": "a"})").at("erase"), 0.25);
}

TEST(OptionList, MistakesNameTheFlag) {
  const auto refuses = [](const std::string& arguments, const std::string& words) {
    EXPECT_THAT([&] { Sample().Read(arguments); }, Fails(ErrorKind::kUsage, words)) << arguments;
  };
  refuses(R"({"epochs": 0})", "--epochs 0: expected a whole number from 1 to 100");
  refuses(R"({"epochs": 2.5})", "--epochs 2.5");
  refuses(R"({"epochs": true})", "--epochs true");
  refuses(R"({"rate": "nan"})", "--rate nan");
  refuses(R"({"quick": "perhaps"})", "true or false");
  refuses(R"({"epoch": 1})", "sample has no option 'epoch'. Did you mean epochs?");
  refuses(R"({"folder": ["a"]})", "FOLDER must be a path, not a list");
  refuses(R"({"folder": ""})", "FOLDER is empty");
  refuses("{}", "sample needs FOLDER");
}

TEST(OptionList, OneKeyMayServeTwoFields) {
  Sample sample;
  int also = 0;
  sample.list.Add("epochs", also, WholeNumber(1, 100), "");
  sample.Read(R"({"folder": "a", "epochs": 9})");
  EXPECT_EQ(std::pair(sample.epochs, also), std::pair(9, 9));
}

TEST(Values, Durations) {
  const auto hours = Duration(3600, 1, 1e6).parse;
  for (const char* text : {"1.5", "1.5h", "90m", "90 Minutes", "5,400s", "0.0625d"}) {
    EXPECT_EQ(hours(text), 5400) << text;
  }
  for (const char* text : {"", "h", "1,5", "0,500", "-1", "1h30m", "3 weeks", "inf", "1e9"}) {
    EXPECT_THROW(hours(text), BadValue) << text;
  }
  EXPECT_THROW(Duration(0, 1, 1e6).parse("12"), BadValue);
}

TEST(SmallFile, ALargeOneIsRefused) {
  const auto storage = storage::OpenMemory();
  storage::WriteObject(*storage, "/a", "12345");
  EXPECT_EQ(ReadSmallFile(*storage, "/a", 5), "12345");
  EXPECT_EQ(ReadSmallFile(*storage, "/b"), std::nullopt);
  EXPECT_THAT([&] { ReadSmallFile(*storage, "/a", 4); }, Fails(ErrorKind::kUsage, "the limit"));
}

}  // namespace
}  // namespace shardline::options
