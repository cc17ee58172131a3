// What every back end must do. tests/storage/test_storage.py runs it against buckets as well.

#include "shardline/storage/storage.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "shardline/base/hash.h"
#include "shardline/base/random.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/open.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::storage {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Names = std::vector<std::string>;

Names BackEnds() {
  if (Environment("SHARDLINE_TEST_BUCKET") && Environment("STORAGE_EMULATOR_HOST")) {
    return {"bucket"};
  }
  return {"local", "memory"};
}

class Behaviour : public testing::TestWithParam<std::string> {
 protected:
  Behaviour()
      : storage(GetParam() == "memory" ? OpenMemory() : Open()),
        root((GetParam() == "bucket" ? *Environment("SHARDLINE_TEST_BUCKET") : "") + folder.path() +
             "/") {}

  ObjectInfo Put(const std::string& name, std::string_view bytes = "x") {
    return WriteObject(*storage, root + name, bytes);
  }

  std::string Get(ReadRequest request) {
    request.path = root + request.path;
    return storage->Read(request).get();
  }

  // Objects, then folders. Takes and gives paths relative to the root.
  Names List(ListRequest request) {
    request.prefix = root + request.prefix;
    if (!request.start.empty()) request.start = root + request.start;
    if (!request.end.empty()) request.end = root + request.end;
    Names objects;
    Names folders;
    const auto listing = storage->List(request);
    while (const auto page = listing->Next()) {
      for (const auto& object : page->objects) objects.push_back(object.path.substr(root.size()));
      for (const auto& path : page->folders) folders.push_back(path.substr(root.size()));
    }
    objects.insert(objects.end(), folders.begin(), folders.end());
    return objects;
  }

  const TempFolder folder;
  const std::unique_ptr<Storage> storage;
  const std::string root;
};

INSTANTIATE_TEST_SUITE_P(, Behaviour, testing::ValuesIn(BackEnds()),
                         [](const auto& test) { return test.param; });

TEST_P(Behaviour, AReplacementAppearsOnlyOnceItIsPublished) {
  ReplaceObject(*storage, root + "a", "old");
  storage->Replace(root + "a", std::nullopt)->Append("dropped");
  const auto writer = storage->Replace(root + "a", std::nullopt);
  writer->Append("new");
  EXPECT_EQ(Get({"a"}), "old");
  const ObjectInfo object = writer->Publish();
  EXPECT_EQ(Get({"a", object.version}), "new");
  EXPECT_THAT(List({}), ElementsAre("a"));
}

TEST_P(Behaviour, AVersionIsReplacedOnlyOnce) {
  const auto replace = [&](const std::string& version) -> std::string {
    try {
      const auto writer = storage->Replace(root + "a", version);
      writer->Append("the same bytes");
      return writer->Publish().version;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kChanged) << error.what();
      return "refused";
    }
  };
  const std::string first = replace("");
  EXPECT_EQ(replace(""), "refused");
  const std::string second = replace(first);
  EXPECT_EQ(replace(first), "refused");
  EXPECT_EQ(storage->Stat(root + "a")->version, second);
}

TEST_P(Behaviour, WriteStatAndListAgree) {
  const ObjectInfo written = Put("a/b", "123456789");
  EXPECT_EQ(written.crc32c, 0xe3069283);  // The standard check value.
  std::vector<ObjectInfo> seen = {written, storage->Stat(root + "a/b").value()};
  ForEachObject(*storage, {root}, [&](const ObjectInfo& object) { seen.push_back(object); });
  ASSERT_EQ(seen.size(), 3);
  for (const ObjectInfo& object : seen) {
    EXPECT_EQ(object.path, root + "a/b");
    EXPECT_EQ(object.size, 9);
    EXPECT_EQ(object.version, written.version);
    EXPECT_EQ(ChecksumOf(*storage, object), 0xe3069283);
  }
  EXPECT_EQ(Get({"a/b", written.version}), "123456789");
}

TEST_P(Behaviour, RangesStopAtTheEnd) {
  constexpr auto kHuge = std::numeric_limits<std::uint64_t>::max();
  for (const std::string content : {"", "0123456789"}) {
    const std::string name = "size" + std::to_string(content.size());
    for (const std::string& version : {Put(name, content).version, std::string()}) {
      for (const std::uint64_t offset : {0UL, 3UL, 9UL, 10UL, 11UL, kHuge}) {
        const std::string rest = content.substr(std::min(offset, content.size()));
        EXPECT_EQ(Get({name, version, offset}), rest);
        for (const std::uint64_t length : {0UL, 1UL, 10UL, kHuge}) {
          EXPECT_EQ(Get({name, version, offset, length}), rest.substr(0, length));
        }
      }
    }
  }
}

TEST_P(Behaviour, MissingThingsAndFoldersAreNotObjects) {
  Put("folder/file");
  for (const std::string& name : Names{"nothing", "folder", "folder/", "folder/file/below",
                                       "not\xffutf8", std::string(2000, 'n')}) {
    EXPECT_FALSE(storage->Stat(root + name)) << name;
    EXPECT_THAT([&] { Get({name}); }, Fails(ErrorKind::kNotFound, root)) << name;
  }
  EXPECT_THAT(List({"nothing/"}), IsEmpty());
  EXPECT_NO_THROW(storage->Delete(root + "nothing"));
}

TEST_P(Behaviour, PinnedReadsSeeNoOtherVersion) {
  const std::string version = Put("a", "old").version;
  storage->Delete(root + "a");
  EXPECT_FALSE(storage->Stat(root + "a"));
  EXPECT_THAT([&] { Get({"a", version}); },
              testing::AnyOf(Fails(ErrorKind::kChanged), Fails(ErrorKind::kNotFound)));
  Put("a", "newer");
  for (const std::uint64_t offset : {0, 1, 99}) {
    EXPECT_THAT([&] { Get({"a", version, offset}); }, Fails(ErrorKind::kChanged, root + "a"));
  }
}

TEST_P(Behaviour, DeletingAVersionSparesItsSuccessor) {
  const ObjectInfo first = Put("a");
  storage->DeleteVersion(first.path, first.version);
  EXPECT_FALSE(storage->Stat(first.path));
  storage->DeleteVersion(first.path, first.version);
  Put("a");
  storage->DeleteVersion(first.path, first.version);
  EXPECT_TRUE(storage->Stat(first.path));
}

TEST_P(Behaviour, NothingShowsBeforePublish) {
  auto writer = storage->Create(root + "a");
  writer->Append(std::string(9 << 20, 'x'));
  EXPECT_FALSE(storage->Stat(root + "a"));
  writer.reset();
  EXPECT_THAT(List({}), IsEmpty());
}

TEST_P(Behaviour, OnlyTheSameBytesMayBeWrittenAgain) {
  const std::string version = Put("a", "same").version;
  EXPECT_EQ(Put("a", "same").version, version);
  for (const char* other : {"sane", "same and more", ""}) {
    EXPECT_THAT([&] { Put("a", other); }, Fails(ErrorKind::kAlreadyExists, root + "a"));
  }
  EXPECT_EQ(Get({"a", version}), "same");
}

TEST_P(Behaviour, OneOfManyRacingWritersWins) {
  std::vector<int> won(8);
  ParallelFor(won.size(), 8, [&](std::size_t i) {
    try {
      Put("a", std::to_string(i));
      won[i] = 1;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kAlreadyExists);
    }
  });
  EXPECT_EQ(std::ranges::count(won, 1), 1);
  EXPECT_EQ(won.at(std::stoul(Get({"a"}))), 1);
}

TEST_P(Behaviour, LargeObjectsStreamInAndOut) {
  std::string content;
  const auto writer = storage->Create(root + "big");
  for (Random random{1}; content.size() < (9 << 20);) {
    const std::string piece(random.Below(600'000), static_cast<char>(random.Next()));
    writer->Append(piece);
    content += piece;
  }
  const ObjectInfo object = writer->Publish();
  EXPECT_EQ(object.crc32c, Crc32c(content));
  std::string read;
  BlockReader reader(*storage, object);
  for (std::string block; !(block = reader.Next()).empty();) read += block;
  EXPECT_TRUE(read == content);
}

TEST_P(Behaviour, ListsInByteOrderWithinAnyRange) {
  const Names all = {"B", "a-b", "a.b", "a/b/c", "a/c", "a0", "b/a", "z", "\xc3\xa9"};
  for (const std::string& name : all) Put(name);
  for (const std::size_t page_size : {1, 4, 1000}) EXPECT_EQ(List({.page_size = page_size}), all);
  EXPECT_THAT(List({"a/"}), ElementsAre("a/b/c", "a/c"));
  EXPECT_THAT(List({"a."}), ElementsAre("a.b"));

  const Names bounds = {"", "a/", "a/b/c", std::string("a/c\0", 4), "b", "\xc3", "\xff"};
  for (const std::string& start : bounds) {
    for (const std::string& end : bounds) {
      Names expected = all;
      std::erase_if(expected,
                    [&](auto& name) { return name < start || (!end.empty() && name >= end); });
      EXPECT_EQ(List({.start = start, .end = end, .page_size = 3}), expected)
          << start << " " << end;
    }
  }
}

TEST_P(Behaviour, FoldsSubfoldersOnRequest) {
  for (const char* name : {"a/1", "a/2/3", "b", "c/4", "d", "e"}) Put(name);
  for (const std::size_t page_size : {1, 1000}) {
    EXPECT_THAT(List({.recursive = false, .page_size = page_size}),
                ElementsAre("b", "d", "e", "a/", "c/"));
  }
  EXPECT_THAT(List({.prefix = "a/", .recursive = false}), ElementsAre("a/1", "a/2/"));
  EXPECT_THAT(List({.recursive = false, .start = "b", .end = "d"}), ElementsAre("b", "c/"));
}

TEST_P(Behaviour, OddNamesSurvive) {
  Names names = {"a b",      "a+b",         "100%",      "%2F",       "q?x=1&y",
                 "#hash",    "[*]",         "tab\there", "\"'<>",     "a\\b",
                 "..dots..", "o/acl/x;y=z", "猫/🐈",     "e\xcc\x81", " edges "};
  std::ranges::sort(names);
  for (const std::string& name : names) Put(name, name);
  EXPECT_EQ(List({.page_size = 1}), names);
  for (const std::string& name : names) {
    EXPECT_EQ(Get({name, storage->Stat(root + name).value().version}), name);
    storage->Delete(root + name);
  }
  EXPECT_THAT(List({}), IsEmpty());
}

TEST_P(Behaviour, ManyReadsMayBeInFlightOrDropped) {
  std::string content;
  for (int i = 0; i < 300; ++i) content += static_cast<char>(i);
  const ObjectInfo object = Put("a", content);
  std::vector<std::future<std::string>> reads;
  reads.reserve(content.size());
  for (std::size_t i = 0; i < content.size(); ++i) {
    reads.push_back(storage->Read({object.path, object.version, i, 1}));
  }
  for (std::size_t i = 0; i < content.size(); i += 2)
    EXPECT_EQ(reads[i].get(), content.substr(i, 1));
}

}  // namespace
}  // namespace shardline::storage
