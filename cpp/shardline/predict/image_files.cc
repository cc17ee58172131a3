#include "shardline/predict/image_files.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/source/names.h"
#include "shardline/storage/path.h"

namespace shardline::predict {
namespace {

constexpr int kFilesAhead = 32;  // Each has a thread, as in a bucket they mostly wait.
constexpr std::uint64_t kDecodeBytes = 1 << 30;

bool HoldsAnything(storage::Storage& storage, const std::string& folder) {
  const auto listing = storage.List({.prefix = folder, .recursive = false, .page_size = 1});
  while (const auto page = listing->Next()) {
    if (!page->objects.empty() || !page->folders.empty() || !page->oddities.empty()) return true;
  }
  return false;
}

bool MayBeImage(std::string_view name) {
  return !source::IsSystemFile(name) && !source::IsHidden(name) &&
         (source::HasImageExtension(name) || !source::HasOtherExtension(name));
}

}  // namespace

ImageFiles::ImageFiles(storage::Storage& storage, const std::vector<std::string>& paths,
                       image::PrepareOptions options)
    : storage_(storage), options_(std::move(options)), budget_(kDecodeBytes), pool_(kFilesAhead) {
  for (const std::string& path : paths) {
    if (path.empty()) throw Error(ErrorKind::kUsage, "an image's path is empty");
    if (const auto object = path.ends_with('/') ? std::nullopt : storage_.Stat(path)) {
      given_.push_back({.path = path, .size = object->size});
    } else if (HoldsAnything(storage_, storage::AsFolder(path))) {
      given_.push_back({.path = storage::AsFolder(path)});
    } else {
      throw Error(ErrorKind::kNotFound,
                  "{} is neither a file nor a folder with anything in it. Check the path",
                  Printable(path));
    }
  }
}

std::optional<ImageFile> ImageFiles::Next() {
  while (ahead_.size() < kFilesAhead) {
    std::optional<storage::ObjectInfo> object = NextObject();
    if (!object) break;
    ahead_.push_back(pool_.Submit([this, file = std::move(*object)] { return Load(file); }));
  }
  if (ahead_.empty()) return std::nullopt;
  std::future<ImageFile> next = std::move(ahead_.front());
  ahead_.pop_front();
  return next.get();
}

std::optional<storage::ObjectInfo> ImageFiles::NextObject() {
  while (listed_.empty()) {
    if (auto page = listing_ ? listing_->Next() : std::nullopt) {
      TakePage(std::move(*page));
      continue;
    }
    listing_.reset();
    if (given_.empty()) return std::nullopt;
    storage::ObjectInfo given = std::move(given_.front());
    given_.pop_front();
    if (!given.path.ends_with('/')) return given;
    folder_ = given.path;
    listing_ = storage_.List({.prefix = folder_});
  }
  storage::ObjectInfo object = std::move(listed_.front());
  listed_.pop_front();
  return object;
}

void ImageFiles::TakePage(storage::ListPage page) {
  // Reading these fails, which is how they come to be reported.
  for (storage::IrregularFile& oddity : page.oddities) {
    using enum storage::IrregularFile::Kind;
    if (oddity.kind == kBrokenLink || oddity.kind == kUnreadable) {
      page.objects.push_back({.path = std::move(oddity.path)});
    }
  }
  std::ranges::sort(page.objects, {}, &storage::ObjectInfo::path);
  for (storage::ObjectInfo& object : page.objects) {
    if (MayBeImage(std::string_view(object.path).substr(folder_.size()))) {
      listed_.push_back(std::move(object));
    }
  }
}

ImageFile ImageFiles::Load(const storage::ObjectInfo& object) {
  const auto failure = [&](std::string_view reason, std::string_view detail) {
    return ImageFile{object.path, "", fmt::format("{}: {}", reason, detail)};
  };
  if (object.size > image::kMaxFileBytes) {
    return failure("too_large", "the limit for a file is 256 MB");
  }
  try {
    std::string file = storage_.Read({.path = object.path}).get();
    return {object.path, image::Prepare(std::move(file), options_, budget_).encoded, ""};
  } catch (const image::BadImage& bad) {
    return failure(bad.reason(), bad.what());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kNotFound) return failure("missing", error.what());
    if (error.kind() == ErrorKind::kPermission) return failure("unreadable", error.what());
    throw;
  }
}

}  // namespace shardline::predict
