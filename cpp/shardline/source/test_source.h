#pragma once

// What this folder's tests share.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "shardline/source/source.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/open.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::source {

using Lines = std::vector<std::string>;

// "a.jpg: cat dog [train] {group}" for an image, else "a.jpg: rejected missing".
inline std::string Show(const Entry& entry) {
  if (entry.kind != EntryKind::kImage) {
    return fmt::format("{}: {} {}", entry.name,
                       entry.kind == EntryKind::kRejected ? "rejected" : "ignored", entry.reason);
  }
  std::string text = fmt::format("{}: {}", entry.name, fmt::join(entry.labels, " "));
  if (entry.split) text += fmt::format(" [{}]", dataset::SplitName(*entry.split));
  if (!entry.group.empty()) text += " {" + entry.group + "}";
  return text;
}

// A source with all its parts taken out.
struct Divided : Overview {
  std::vector<Part> parts;
};

inline Divided Divide(storage::Storage& storage, const Options& options, const Settings& settings) {
  Source source(storage, options, settings);
  Divided divided{source.overview(), {}};
  while (std::optional<Part> part = source.NextPart()) divided.parts.push_back(std::move(*part));
  return divided;
}

inline Lines ListAll(storage::Storage& storage, const std::vector<Part>& parts) {
  Lines lines;
  for (const Part& part : parts) {
    List(storage, part, [&](Entry&& entry) { lines.push_back(Show(entry)); });
  }
  std::ranges::sort(lines);
  return lines;
}

// A bucket in memory that counts the pages, Stats and bytes asked of it.
class CountingBucket final : public storage::Storage {
 public:
  std::unique_ptr<storage::Listing> List(const storage::ListRequest& request) override {
    return std::make_unique<Pages>(memory_->List(request), requests);
  }
  std::optional<storage::ObjectInfo> Stat(const std::string& path) override {
    ++requests;
    return memory_->Stat(path);
  }
  std::future<std::string> Read(const storage::ReadRequest& request) override {
    bytes_read += memory_->Read(request).get().size();
    return memory_->Read(request);
  }
  std::unique_ptr<storage::Writer> Create(const std::string& path) override {
    return memory_->Create(path);
  }
  void Delete(const std::string& path) override { memory_->Delete(path); }

  std::atomic<int> requests = 0;
  std::atomic<std::size_t> bytes_read = 0;

 private:
  struct Pages final : storage::Listing {
    Pages(std::unique_ptr<Listing> listing, std::atomic<int>& count)
        : inner(std::move(listing)), requests(count) {}
    std::optional<storage::ListPage> Next() override {
      ++requests;
      return inner->Next();
    }
    std::unique_ptr<Listing> inner;
    std::atomic<int>& requests;
  };

  const std::unique_ptr<Storage> memory_ = storage::OpenMemory();
};

// Runs each test on a disk and on a bucket.
class OnEachStorage : public testing::TestWithParam<std::string> {
 protected:
  OnEachStorage()
      : storage_(GetParam() == "disk" ? storage::Open() : storage::OpenMemory()),
        top_(GetParam() == "disk" ? folder_.path() : "gs://bucket") {}

  std::string At(const std::string& name) const { return top_ + "/" + name; }

  std::string Write(const std::string& name, const std::string& bytes) {
    if (GetParam() == "disk") return folder_.Write(name, bytes);
    storage_->Delete(At(name));
    return storage::WriteObject(*storage_, At(name), bytes).path;
  }

  void Touch(const Lines& names) {
    for (const std::string& name : names) Write(name, "x");
  }

  Lines Entries(const Options& options, int ways = 4) {
    layout_ = Divide(*storage_, options, {.dataset = At("photos/out"), .ways = ways});
    return ListAll(*storage_, layout_.parts);
  }

  auto Listing(const Options& options) {
    return [this, options] { Entries(options); };
  }

  storage::Storage& store() { return *storage_; }
  const Overview& layout() const { return layout_; }
  std::string Notes() const { return fmt::format("{}", fmt::join(layout_.notes, "\n")); }

 private:
  TempFolder folder_;
  std::unique_ptr<storage::Storage> storage_;
  std::string top_;
  Divided layout_;
};

}  // namespace shardline::source
