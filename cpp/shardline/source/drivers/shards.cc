// TFRecord files and WebDataset shards, with a part for each file.

#include <fmt/format.h>

#include <deque>

#include "shardline/base/text/text.h"
#include "shardline/dataset/foreign/record_file.h"
#include "shardline/source/archives/webdataset.h"
#include "shardline/source/drivers/driver.h"
#include "shardline/source/records/record_source.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

class ShardDriver : public Driver {
 public:
  explicit ShardDriver(Context& context) : context_(context) {}

  bool empty() const override { return slices_.empty(); }

  Extent extent() const override { return {.bytes = bytes_}; }

  std::optional<Slice> NextSlice() override { return TakeFirst(slices_); }

 protected:
  // A slice for each file, with its name among the others as the payload. Unless the location has a
  // split, each goes where that name says, if it names one.
  void AddShards(const std::vector<storage::ObjectInfo>& files, const Location& location,
                 const Json& source = {}) {
    // The files are sorted, so what the first and the last share, all do.
    const std::size_t folder = SharedFolder(files.front().path, files.back().path).size();
    for (const storage::ObjectInfo& file : files) {
      const std::string name = file.path.substr(folder);
      const auto split = location.split ? location.split : SplitInName(name);
      slices_.push_back({.source = source, .payload = name, .file = file, .split = split});
      bytes_ += file.size;
    }
  }

  Context& context_;

 private:
  std::deque<Slice> slices_;
  std::uint64_t bytes_ = 0;
};

class RecordDriver final : public ShardDriver {
 public:
  using ShardDriver::ShardDriver;

  std::optional<std::string> Add(const Location& location) override {
    const std::vector<storage::ObjectInfo> files = FilesAt(location);
    if (files.empty()) return std::nullopt;
    context_.RefuseIfInDataset(files.front().path);
    if (context_.storage.Holds(files.front().path)) {
      throw Error(ErrorKind::kUsage, "{} is a TFRecord file inside an archive; unpack it first",
                  Printable(files.front().path));
    }
    const RecordKeys keys = FindRecordKeys(context_.storage, files, context_.options);
    AddShards(files, location, ToWire(keys));
    return fmt::format("{} (images under {}, labels under {})",
                       Counted(files.size(), "TFRecord file"), Printable(keys.image),
                       Printable(keys.class_name.empty() ? keys.label : keys.class_name));
  }

 private:
  std::vector<storage::ObjectInfo> FilesAt(const Location& location) const {
    if (ArchiveStem(location.path)) return {};
    if (!location.file && !LabelFilesMatching(context_.storage, location.path).empty()) return {};
    if (!location.file) return dataset::FindRecordFiles(context_.storage, location.path);
    if (!dataset::HoldsRecords(context_.storage, *location.file)) return {};
    return {*location.file};
  }
};

class WebDatasetDriver final : public ShardDriver {
 public:
  using ShardDriver::ShardDriver;

  std::optional<std::string> Add(const Location& location) override {
    // The view has made folders of all other archives.
    if (context_.storage.Holds(location.path + "/")) return std::nullopt;
    const std::vector<storage::ObjectInfo> shards = ArchivesAt(context_.storage, location.path);
    if (shards.empty()) return std::nullopt;
    context_.RefuseIfInDataset(shards.front().path);
    AddShards(shards, location);
    return Counted(shards.size(), "WebDataset shard");
  }
};

}  // namespace

extern const Kind kRecords = {.singular = "TFRecords",
                              .plural = "TFRecords",
                              .flags = {"image_key", "label_key", "name_key", "negatives"},
                              .open = OpenDriver<RecordDriver>,
                              .list = ListRecords};

extern const Kind kWebDataset = {.singular = "WebDataset shards",
                                 .plural = "WebDataset shards",
                                 .flags = {"image_key", "label_key"},
                                 .open = OpenDriver<WebDatasetDriver>,
                                 .list = ListWebDataset};

}  // namespace shardline::source
