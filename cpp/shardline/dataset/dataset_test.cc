#include <zlib.h>

#include <filesystem>
#include <numeric>

#include "shardline/base/random.h"
#include "shardline/dataset/extract.h"
#include "shardline/dataset/foreign/examine.h"
#include "shardline/dataset/verify.h"
#include "shardline/storage/open.h"
#include "shardline/testing/datasets.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::dataset {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

Manifest SampleManifest() {
  Manifest manifest{.classes = {"caf\xe9", "dog"}, .rejected = {{"empty", 2}}};
  manifest.splits[Split::kTest] = {{{{Split::kTest, 0, 1}, 3, 900, 7, 8}}, {1, 2}};
  return manifest;
}

TEST(Manifest, ComesBackWhole) {
  EXPECT_EQ(ParseManifest(FormatManifest(SampleManifest()), "m"), SampleManifest());
}

TEST(Manifest, AnInconsistentOneIsRefused) {
  const std::vector<std::pair<std::string, std::string>> edits = {
      {"test-00000-of-00001.tfrecord", "../../etc/passwd"},
      {R"("records": 3)", R"("records": 4)"},
      {R"("size": 900)", R"("size": 9)"},
      {R"("size": 900)", R"("size": -1)"},
      {R"("listed": 5)", R"("listed": 6)"},
      {R"("dog")", R"("dog", "emu")"},
      {R"("test")", R"("other")"},
      {R"("classes")", R"("glasses")"}};
  for (const auto& [from, to] : edits) {
    std::string text = FormatManifest(SampleManifest());
    text.replace(text.find(from), from.size(), to);
    EXPECT_THAT([&] { ParseManifest(text, "m"); }, Fails(ErrorKind::kData, "m is malformed")) << to;
  }
}

TEST(ImageRecord, LabelsAreRangeChecked) {
  for (const std::int64_t label : {-1, 2}) {
    const std::string example = EncodeRecord({.encoded = "x", .size = {1, 1}, .labels = {label}});
    EXPECT_THAT([&] { ParseRecord(example, SampleManifest()); },
                Fails(ErrorKind::kData, "ids run from 0 to 1"));
  }
}

TEST(Verify, OnlyDecodingFindsABadImageInASoundRecord) {
  const auto storage = storage::OpenMemory();
  const Dataset dataset =
      HandMadeDataset(*storage, "/ds", {"a"},
                      {{.encoded = "junk", .size = {8, 8}, .filename = "x.jpg", .labels = {0}}});
  Progress quiet;
  const auto finding = Contains(HasSubstr("tfrecord at offset 0: x.jpg does not decode"));
  EXPECT_THAT(Verify(*storage, dataset, {}, quiet), Not(finding));
  EXPECT_THAT(Verify(*storage, dataset, {.decode = true}, quiet), finding);
}

struct RecordedProgress final : Progress {
  void Begin(std::string_view /*stage*/, std::uint64_t items) override { total = items; }
  void Advance(std::uint64_t count) override { steps.push_back(count); }
  std::uint64_t Done() const { return std::reduce(steps.begin(), steps.end()); }

  std::uint64_t total = 0;
  std::vector<std::uint64_t> steps;
};

TEST(Verify, ProgressReachesItsTotalDespiteDamage) {
  const auto storage = storage::OpenMemory();
  const ImageRecord junk{.encoded = "junk", .size = {8, 8}, .labels = {0}};
  const Dataset dataset = HandMadeDataset(*storage, "/ds", {"a"}, {junk, junk, junk});
  RecordedProgress progress;
  Verify(*storage, dataset, {.decode = true}, progress);
  EXPECT_EQ(progress.total, 3);
  EXPECT_EQ(progress.Done(), 3);
}

std::string Deflated(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string deflated(size, '\0');
  EXPECT_EQ(compress2(reinterpret_cast<Bytef*>(deflated.data()), &size,
                      reinterpret_cast<const Bytef*>(bytes.data()), bytes.size(), 1),
            Z_OK);
  return deflated.substr(0, size);
}

TEST(Examine, ProgressFollowsTheStoredBytes) {
  Random random{1};
  std::string frames;
  for (int i = 0; i < 10; ++i) {
    std::string payload(100'000, '\0');
    for (char& byte : payload) byte = static_cast<char>(random.Below(16));
    frames += record::Frame(payload);
  }
  std::string damaged = frames;
  damaged[frames.size() / 2] ^= 1;

  for (const std::string& content : {frames, Deflated(frames), damaged}) {
    const auto storage = storage::OpenMemory();
    RecordedProgress progress;
    Examine(*storage, {storage::WriteObject(*storage, "/a", content)}, {}, progress);
    EXPECT_EQ(progress.total, content.size());
    EXPECT_EQ(progress.Done(), content.size());
    EXPECT_THAT(progress.steps.at(0),
                testing::AllOf(testing::Gt(0), testing::Lt(content.size() / 2)));
  }
}

TEST(Extract, WritesEveryImageInsideItsFolderWhateverTheNames) {
  const TempFolder temp;
  const auto storage = storage::Open();
  const std::vector<std::string> classes = {"..", "../../out", "/", ".", "A", "a"};
  const std::vector<std::string> names = {"../../../x.jpg",
                                          temp / "x.jpg",
                                          "..",
                                          "",
                                          "a\\..\\x",
                                          "x.jpg",
                                          "x-2.jpg",
                                          std::string(5000, 'x'),
                                          std::string("a\0b.jpg", 7)};
  std::vector<ImageRecord> records;
  for (std::int64_t label = 0; label < std::ssize(classes); ++label) {
    for (const std::string& name : names) {
      records.push_back({.encoded = "x", .size = {1, 1}, .filename = name, .labels = {label}});
    }
  }
  const Dataset dataset = HandMadeDataset(*storage, temp / "ds", classes, records);
  Progress quiet;
  EXPECT_EQ(Extract(*storage, dataset, temp / "deep/out", quiet), records.size());

  std::size_t files = 0;
  storage::ForEachObject(*storage, {.prefix = temp / ""}, [&](storage::ObjectInfo&& object) {
    if (object.path.starts_with(temp / "ds/")) return;
    ++files;
    EXPECT_EQ(std::filesystem::path(object.path).parent_path().parent_path(),
              temp / "deep/out/train");
  });
  EXPECT_EQ(files, records.size());
  EXPECT_THAT([&] { Extract(*storage, dataset, temp / "deep/out", quiet); },
              Fails(ErrorKind::kData, "not empty"));
}

}  // namespace
}  // namespace shardline::dataset
