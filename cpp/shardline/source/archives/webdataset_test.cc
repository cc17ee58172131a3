#include <map>
#include <numeric>

#include "shardline/source/test_source.h"

namespace shardline::source {
namespace {

// By hand, as libarchive's writers need libraries that we do not link.
std::string TarOf(const std::map<std::string, std::string>& files) {
  std::string tar;
  for (const auto& [name, bytes] : files) {
    std::string header(512, '\0');
    header.replace(0, name.size(), name);
    header.replace(124, 11, fmt::format("{:011o}", bytes.size()));
    header.replace(148, 9, "        0");  // The checksum counts as spaces. Then the type.
    const int checksum = std::accumulate(header.begin(), header.end(), 0);
    header.replace(148, 6, fmt::format("{:06o}", checksum));
    tar.append(header).append(bytes).append((512 - (bytes.size() % 512)) % 512, '\0');
  }
  return tar.append(1024, '\0');
}

TEST(WebDataset, AbsurdlyNestedJsonGivesNoLabel) {
  const std::string nested = std::string(400'000, '[') + std::string(400'000, ']');
  const auto bucket = storage::OpenMemory();
  storage::WriteObject(*bucket, "gs://b/0.tar",
                       TarOf({{"1.jpg", "x"},
                              {"1.json", R"({"boxes": )" + nested + R"(, "label": "cat"})"},
                              {"2.jpg", "y"},
                              {"2.json", R"({"label": "dog"})"}}));
  EXPECT_THAT(ListAll(*bucket, Divide(*bucket, {"gs://b/0.tar"}, {}).parts),
              testing::ElementsAre("1.jpg: rejected unlabelled", "1.json: ignored not_an_image",
                                   "2.jpg: dog", "2.json: ignored not_an_image"));
}

}  // namespace
}  // namespace shardline::source
