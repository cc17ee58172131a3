#include "shardline/source/labels/parsing/rows.h"

#include <rapidcheck/gtest.h>

#include "shardline/source/labels/parsing/cells.h"
#include "shardline/source/test_source.h"

namespace shardline::source {
namespace {

using testing::ElementsAre;

Lines RowsOf(const std::string& text, const Options& options = {}) {
  const auto memory = storage::OpenMemory();
  const auto reader = RowReader::Open(*memory, storage::WriteObject(*memory, "f", text), options);
  Lines lines;
  for (Row row; reader->Next(row);) {
    lines.push_back(
        Show({.name = row.path, .labels = row.labels, .split = row.split, .group = row.group}));
  }
  return lines;
}

auto ReadingOf(const std::string& text, const Options& options = {}) {
  return [=] { RowsOf(text, options); };
}

std::string Utf16(std::u16string_view text) {
  return {reinterpret_cast<const char*>(text.data()), text.size() * 2};
}

TEST(Rows, EveryWayOfSavingATableReadsTheSame) {
  for (const std::string& text : Lines{
           "path,label\na b.jpg,caf\u00e9\nc.png,big dog\n",
           "a b.jpg,cafe\u0301\nc.png,big dog",
           "caf\u00e9,a b.jpg\nbig dog,c.png",
           "a b.jpg caf\u00e9\rc.png   big dog\r",
           "a b.jpg\u00a0caf\u00e9\nc.png\u3000big dog",
           "file label\na b.jpg caf\u00e9\nc.png big dog",
           "Pets, 2024\n\nFile Name;Class;\r\n;;\r\n a b.jpg ;\u00a0café;\nc.png;big dog",
           "Image labels\na b.jpg\tcaf\u00e9\nc.png\tbig dog\n",
           "sep=|\nfoto|especie\na b.jpg|caf\u00e9\nc.png|big dog\n",
           ",id,scan,breed\n0,7,a b.jpg,caf\u00e9\n1,8,c.png,big dog\n",
           R"(path,note,label
              "a b.jpg","x, ""y""
              z", "café"
              c.png,5" tall,big dog)",
           "# made by hand\npath,label\na b.jpg,caf\u00e9\n\uFEFFpath,label\nc.png,big dog\n# end",
           Utf16(u"\uFEFFpath\tlabel\r\na b.jpg\tcaf\u00e9\r\nc.png\tbig dog\r\n"),
           "```csv\npath,label\na b.jpg,caf\u00e9\nc.png,big dog\n```",
           R"(// exported today
              {"image": "a b.jpg", "class": "caf\u00e9"}
              {"label": "big dog", "text": "}", "file_name": "c.png"})",
           R"([
              {"path": "a b.jpg",
               "label": "café"},{"path": "c.png", "label": "big dog"}])",
       }) {
    EXPECT_THAT(RowsOf(text), ElementsAre("a b.jpg: caf\u00e9", "c.png: big dog")) << text;
  }
}

TEST(Rows, FindsSplits) {
  for (const char* text : {
           "split,image_uri,label\nTRAIN,a.jpg,train\nVALIDATION,b.jpg,bus",
           "training,a.jpg,train\nvalid,b.jpg,bus",
           "a.jpg,train,train\nb.jpg,bus,val",
           "a.jpg train train\nb.jpg bus val",
           "path label split\na.jpg train train\nb.jpg bus val",
           "path,kind,subset\na.jpg,train,train\nb.jpg,bus,dev",
       }) {
    EXPECT_THAT(RowsOf(text), ElementsAre("a.jpg: train [train]", "b.jpg: bus [validation]"))
        << text;
  }
  EXPECT_THAT(RowsOf("train,a.jpg\nbus,b.jpg"), ElementsAre("a.jpg: train", "b.jpg: bus"));
}

TEST(Rows, VertexRowsMayMixShapes) {
  EXPECT_THAT(RowsOf("test,gs://b/a.jpg,x\ngs://b/b.jpg,y,x\nUNASSIGNED,c.jpg,x\nd.jpg\n,e.jpg,x"),
              ElementsAre("gs://b/a.jpg: x [test]", "gs://b/b.jpg: x y", "c.jpg: x",
                          "d.jpg: ", "e.jpg: x"));
}

TEST(Rows, EveryWayOfGivingSeveralLabelsReadsTheSame) {
  const auto expected = ElementsAre("a.jpg: cat dog", "b.jpg: cat");
  for (
      const char* text : {
          "path,cat,dog\na.jpg,1,1\nb.jpg,1.0,0",
          "path,labels\na.jpg,\"['dog', 'cat']\"\nb.jpg,['cat']",
          R"({"path": "a.jpg", "labels": ["dog", "cat", "dog"]} {"path": "b.jpg", "labels": ["cat"]})",
          R"({"imageGcsUri": "a.jpg", "classificationAnnotations": [{"displayName": "dog"},
                 {"displayName": "cat"}], "dataItemResourceLabels": {}}
              {"imageGcsUri": "b.jpg", "classificationAnnotation": {"displayName": "cat"}})",
          "ImageId,PredictionString\na.jpg,dog 1 2 3 4 cat 5 6 7 8 \nb.jpg,cat 1 2 3 4",
      }) {
    EXPECT_THAT(RowsOf(text), expected) << text;
  }
  EXPECT_THAT(RowsOf("path,tags\na.jpg,dog | cat\nb.jpg,cat|", {.label_separator = "|"}), expected);
}

TEST(Rows, FlagsSettleWhatCannotBeTold) {
  EXPECT_THAT(
      RowsOf(
          "who,scan,old,new,part\np1,17,x,y,test",
          {.path_column = "Scan", .label_column = "4", .split_column = "part", .group_by = "who"}),
      ElementsAre("17: y [test] {p1}"));
  EXPECT_THAT(RowsOf("path,label,split\na.jpg,x,fold1", {.split_column = "none"}),
              ElementsAre("a.jpg: x"));
  EXPECT_THAT(RowsOf("a.jpg:\x94\x4c", {.encoding = "shift_jis", .delimiter = ":"}),
              ElementsAre("a.jpg: 猫"));
  EXPECT_THAT(ReadingOf("path,label\na.jpg,x", {.label_column = "kind"}),
              Fails(ErrorKind::kUsage, "no column 'kind' for --label-column (columns 'path', "));
  EXPECT_THAT(ReadingOf("a.jpg,x", {.encoding = "klingon"}), Fails(ErrorKind::kUsage, "klingon"));
}

TEST(Rows, ADoubtNamesItsLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"title\npath,label,class\na.jpg,x,y", "line 2: any of the columns 'label', 'class' could"},
      {"path,colour,size\na.jpg,red,big", "--label-column"},
      {"path,label\na.jpg,x\nb.jpg,x,y", "line 3: there are 3 cells under 2"},
      {"path,label\n\n,x", "line 3: there is a label but no image"},
      {"path,label,split\na.jpg,x,trian", "line 2: 'trian' is not a split"},
      {"path,label\na.jpg,\"x\nb.jpg,y", "line 2: a quote is never closed"},
      {"path,label\na.jpg,\"x\nb.jpg,y\"", "line 2: a path or a label runs on"},
      {"train,a.jpg,x\ntets,b.jpg,x", "line 2: 'tets' is not a split"},
      {"a.jpg 1 0\nb.jpg 0 1", "line 1: several numbers"},
      {"a.jpg,x\nb.jpg,\xea\xee\xf8\xea\xe0", "line 2: this is not UTF-8"},
      {"{\"path\": \"a.jpg\"}\n{\"path\": }", "line 2: the row is not valid JSON"},
      {"{\"path\": \"a.jpg\"}\n{\"path\": \"b", "line 2: this JSON object is never closed"},
      {"a.jpg,x\nb.jpg," + std::string(kLongestRow, 'x'), "line 2: the row is over the limit"},
      {"", "no row has both"},
  };
  for (const auto& [text, words] : cases) {
    EXPECT_THAT(ReadingOf(text), Fails(ErrorKind::kData, words));
  }
}

TEST(Rows, ALineEndOrACharacterMaySpanTwoBlocks) {
  constexpr std::size_t kBlock = 4 << 20;
  std::string padding;
  while (padding.size() < kBlock - 100'000) padding += std::string(99'999, ',') + "\n";
  for (const std::size_t into : {9, 11}) {
    std::string text = "path,label\n" + padding;
    text.resize(kBlock - into - 1, ' ');
    text += "\na.jpg,\u00e9\u00e9\r\n,x";
    EXPECT_THAT(ReadingOf(text, {.encoding = "UTF-8"}), Fails(ErrorKind::kData, "line 45: there"));
  }
}

TEST(Rows, AByteOrderMarkWinsOverANamedEncodingAndNothingElseDoes) {
  EXPECT_THAT(RowsOf("a.jpg,é", {.encoding = "latin-1"}), ElementsAre("a.jpg: Ã©"));
  EXPECT_THAT(RowsOf("\uFEFFa.jpg,é", {.encoding = "utf-8-sig"}), ElementsAre("a.jpg: é"));
  EXPECT_THAT(RowsOf(Utf16(u"\uFEFFa.jpg,é"), {.encoding = "utf-16"}), ElementsAre("a.jpg: é"));
  EXPECT_THAT(RowsOf("\uFEFFa.jpg,é", {.encoding = "cp1251"}), ElementsAre("a.jpg: é"));
  EXPECT_THAT(RowsOf(Utf16(u"\uFEFFa.jpg,é"), {.encoding = "cp1251"}), ElementsAre("a.jpg: é"));
}

TEST(Rows, APathMayHoldALineBreak) {
  EXPECT_THAT(RowsOf("path,label\n\"a\nb.jpg\",x"), ElementsAre("a\nb.jpg: x"));
  EXPECT_THAT(RowsOf(R"({"path": "a\nb.jpg", "label": "x"})"), ElementsAre("a\nb.jpg: x"));
  EXPECT_THAT(ReadingOf("path,label\n\"a.jpg,x\nb.jpg\",y"), Fails(ErrorKind::kData, "runs on"));
}

RC_GTEST_PROP(Rows, ARowSplitsTheSameALineAtATime, ()) {
  const auto text = rc::gen::resize(
      8, rc::gen::container<std::string>(rc::gen::elementOf(std::string("a, \"\""))));
  for (int row = 0; row < 20; ++row) {
    const char delimiter = *rc::gen::element(',', kBlanks, kPathThenLabel);
    std::string joined = "\"" + *text;
    Cells whole;
    Cells pieced;
    RowSplitter splitter(delimiter, pieced);
    bool ended = splitter.Add(joined);
    while (!ended && joined.size() < 100) {
      const std::string line = *text;
      joined += "\n" + line;
      ended = splitter.Add(line);
      RC_ASSERT(ended == SplitCells(joined, delimiter, whole));
      RC_ASSERT(!ended || pieced == whole);
    }
  }
}

TEST(Rows, TheFinishedCellsOfALongRowAreNotSplitAgain) {
  Cells cells;
  RowSplitter row(',', cells);
  ASSERT_FALSE(row.Add("a,\"b"));
  cells[0] = "untouched";
  ASSERT_FALSE(row.Add("c\",\"d"));
  ASSERT_TRUE(row.Add("e\""));
  EXPECT_THAT(cells, ElementsAre("untouched", "b\nc", "d\ne"));
}

RC_GTEST_PROP(Rows, QuotedCellsSurviveAnyDelimiterAndLineEnd, ()) {
  const auto word = rc::gen::map(
      rc::gen::resize(
          6, rc::gen::container<std::string>(rc::gen::elementOf(std::string("a,;\t| \"'")))),
      [](const std::string& middle) { return "x" + middle + "y"; });
  const auto quoted = [](const std::string& cell) {
    std::string text = "\"";
    for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
    return text + '"';
  };
  const char delimiter = *rc::gen::element(',', ';', '\t', '|');
  const auto end = *rc::gen::element<std::string>("\n", "\r\n", "\r", "\n\n");
  std::string text = fmt::format("path{}label{}", delimiter, end);
  Lines expected;
  for (int row = *rc::gen::inRange(1, 6); row > 0; --row) {
    const std::string path = *word + ".jpg";
    const std::string label = *word;
    text += fmt::format("{}{}{}{}", quoted(path), delimiter, quoted(label), end);
    expected.push_back(fmt::format("{}: {}", path, label));
  }
  RC_ASSERT(RowsOf(text) == expected);
}

}  // namespace
}  // namespace shardline::source
