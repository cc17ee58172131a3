// TFRecords from elsewhere, with a part for each file.

#include "shardline/source/driver.h"

#include <fmt/format.h>

#include <deque>

#include "shardline/base/text/text.h"
#include "shardline/dataset/foreign/record_file.h"
#include "shardline/source/records/record_source.h"

namespace shardline::source {
namespace {

class RecordDriver final : public Driver {
 public:
  explicit RecordDriver(Context& context) : context_(context) {}

  std::optional<std::string> Add(const Location& location) override {
    const std::vector<storage::ObjectInfo> files = FilesAt(location);
    if (files.empty()) return std::nullopt;
    context_.RefuseIfInDataset(files.front().path);
    if (context_.archives.Holds(files.front().path)) {
      throw Error(ErrorKind::kUsage, "{} is a TFRecord file inside an archive; unpack it first",
                  Printable(files.front().path));
    }
    const RecordKeys keys = FindRecordKeys(context_.storage, files, context_.options);
    for (const RecordSource& source : RecordSources(files, keys, location.split)) {
      slices_.push_back({ToJson(source)});
      bytes_ += source.file.size;
    }
    return fmt::format("{} (images under {}, labels under {})",
                       Counted(files.size(), "TFRecord file"), Printable(keys.image),
                       Printable(keys.class_name.empty() ? keys.label : keys.class_name));
  }

  bool empty() const override { return slices_.empty(); }

  Extent extent() const override { return {.bytes = bytes_}; }

  std::optional<Slice> NextSlice() override { return TakeFirst(slices_); }

  static void List(storage::Storage& storage, const Options& /*options*/, const Slice& slice,
                   const std::function<void(Entry&&)>& emit) {
    ListRecords(storage, RecordSourceFromJson(slice.source), emit);
  }

 private:
  std::vector<storage::ObjectInfo> FilesAt(const Location& location) const {
    if (ArchiveStem(location.path)) return {};
    if (!location.file && !LabelFilesMatching(context_.storage, location.path).empty()) return {};
    if (!location.file) return dataset::FindRecordFiles(context_.storage, location.path);
    if (!dataset::HoldsRecords(context_.storage, *location.file)) return {};
    return {*location.file};
  }

  Context& context_;
  std::deque<Slice> slices_;
  std::uint64_t bytes_ = 0;
};

}  // namespace

extern const Kind kRecords = {.singular = "TFRecords",
                              .plural = "TFRecords",
                              .flags = {"image_key", "label_key", "name_key", "negatives"},
                              .open = OpenDriver<RecordDriver>,
                              .list = RecordDriver::List};

}  // namespace shardline::source
