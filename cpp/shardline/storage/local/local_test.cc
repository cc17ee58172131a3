#include <gmock/gmock.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "shardline/storage/local/listing.h"
#include "shardline/storage/local/local.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/open.h"
#include "shardline/storage/paths/path.h"
#include "shardline/testing/helpers.h"

namespace shardline::storage {
namespace {

using testing::ElementsAre;
using testing::Pair;

class Local : public testing::Test {
 protected:
  void Link(std::string_view name, const std::string& target) const {
    std::filesystem::create_symlink(target, folder / name);
  }

  // Fills `files` and `oddities`, with relative paths.
  void ListFrom(const std::string& start = "") {
    files.clear();
    oddities.clear();
    const std::string root = folder / "";
    const auto listing = storage->List({.prefix = root, .start = root + start, .page_size = 2});
    while (const auto page = listing->Next()) {
      for (const auto& object : page->objects) files.push_back(object.path.substr(root.size()));
      for (const auto& [path, kind] : page->oddities) oddities[path.substr(root.size())] = kind;
    }
  }

  const TempFolder folder;
  const std::unique_ptr<Storage> storage = OpenLocal();
  std::vector<std::string> files;
  std::map<std::string, IrregularFile::Kind> oddities;
};

TEST_F(Local, FollowsLinksToFilesAndFolders) {
  folder.Write("real/a", "content");
  Link("file", "real/a");
  Link("folder", "real");
  ListFrom();
  EXPECT_THAT(files, ElementsAre("file", "folder/a", "real/a"));
  EXPECT_EQ(storage->Stat(folder / "file").value().size, 7);
  EXPECT_EQ(ReadIfPresent(*storage, folder / "folder/a"), "content");
}

TEST_F(Local, ReportsEachIrregularFileOnceWhereverTheListingStarts) {
  folder.Write("d/a", "");
  Link("broken", "nowhere");
  Link("d/up", "..");
  Link("self", "self");
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  ListFrom();
  EXPECT_THAT(files, ElementsAre("d/a"));
  EXPECT_THAT(oddities, ElementsAre(Pair("broken", IrregularFile::Kind::kBrokenLink),
                                    Pair("d/up/", IrregularFile::Kind::kLinkLoop),
                                    Pair("pipe", IrregularFile::Kind::kSpecialFile),
                                    Pair("self", IrregularFile::Kind::kLinkLoop)));
  ListFrom("d/up/d");
  EXPECT_THAT(files, ElementsAre());
  EXPECT_THAT(oddities, ElementsAre(testing::Key("pipe"), testing::Key("self")));
}

TEST_F(Local, ReportsAFolderItMayNotEnter) {
  folder.Write("locked/a", "");
  folder.Write("open/b", "");
  ASSERT_EQ(chmod(folder.path().c_str(), 0755), 0);
  ASSERT_EQ(chmod((folder / "open").c_str(), 0755), 0);
  ASSERT_EQ(chmod((folder / "locked").c_str(), 0), 0);
  // Root may enter anything, so this thread stops being root for a moment.
  constexpr uid_t kNobody = 65534;
  const int before = setfsuid(kNobody);
  ListFrom();
  setfsuid(before);
  ASSERT_EQ(chmod((folder / "locked").c_str(), 0755), 0);
  EXPECT_THAT(files, ElementsAre("open/b"));
  EXPECT_THAT(oddities, ElementsAre(Pair("locked/", IrregularFile::Kind::kUnreadable)));
}

TEST_F(Local, ANamedPipeDoesNotHangARead) {
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { storage->Read({folder / "pipe"}).get(); },
              Fails(ErrorKind::kNotFound, "not a file"));
}

TEST_F(Local, ALargeFolderIsReadOnceUntilItChanges) {
  for (int i = 0; i < 1000; ++i) folder.Write(std::to_string(1000 + i), "");
  FolderCache cache;
  const auto read = [&] {
    std::shared_ptr<const FolderNames> names;
    EXPECT_EQ(cache.Read(folder / "", names), 0);
    return names;
  };
  const auto date = [&](int hours) {
    std::filesystem::last_write_time(
        folder.path(), std::filesystem::file_time_type::clock::now() + std::chrono::hours(hours));
  };
  date(1);  // Not yet long enough ago to trust.
  EXPECT_NE(read(), read());
  date(-1);
  EXPECT_EQ(read(), read());
  ListFrom("1998");
  EXPECT_THAT(files, ElementsAre("1998", "1999"));

  folder.Write("2000", "");
  EXPECT_EQ(read()->all().size(), 1001);
  ListFrom("1999");
  EXPECT_THAT(files, ElementsAre("1999", "2000"));
}

TEST_F(Local, NamesAreBytes) {
  WriteObject(*storage, folder / "caf\xe9/line\nbreak", "x");
  ListFrom();
  EXPECT_THAT(files, ElementsAre("caf\xe9/line\nbreak"));
}

TEST_F(Local, AnEditInPlaceIsAnotherVersion) {
  const std::string path = folder.Write("a", "old");
  const std::string version = storage->Stat(path).value().version;
  const auto written = std::filesystem::last_write_time(path);
  folder.Write("a", "new");
  std::filesystem::last_write_time(path, written + std::chrono::seconds(1));
  EXPECT_THAT([&] { storage->Read({path, version}).get(); }, Fails(ErrorKind::kChanged, path));
}

TEST_F(Local, CanonicalPathsHaveOneSpelling) {
  folder.Write("real/a", "");
  Link("link", "real");
  EXPECT_EQ(Canonical(folder / "link/./new//"), Canonical(folder / "real/new"));
  EXPECT_EQ(Canonical("gs://bucket/a/../b/"), "gs://bucket/a/../b");
}

TEST(Open, RefusesOtherSchemes) {
  EXPECT_THAT([] { Open()->Stat("s3://bucket/a"); }, Fails(ErrorKind::kUsage, "gs://"));
}

TEST(Open, ALocalReadCanBePolled) {
  const TempFolder temp;
  const auto storage = Open();
  EXPECT_EQ(storage->Read({temp.Write("a", "x")}).wait_for(std::chrono::minutes(1)),
            std::future_status::ready);
}

TEST(Open, APathWithANulIsNotItsPrefix) {
  const TempFolder temp;
  const auto storage = Open();
  const std::string path = temp.Write("a", "x") + '\0' + "b";
  const auto refused = Fails(ErrorKind::kUsage, "a\\x00b is not a path");
  EXPECT_THAT([&] { Canonical(path); }, refused);
  EXPECT_THAT([&] { storage->Stat(path); }, refused);
  EXPECT_THAT([&] { storage->Read({path}); }, refused);
  EXPECT_THAT([&] { storage->List({path}); }, refused);
  EXPECT_THAT([&] { storage->Create(path); }, refused);
  EXPECT_THAT([&] { storage->Delete(path); }, refused);
}

}  // namespace
}  // namespace shardline::storage
