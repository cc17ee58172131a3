#include "shardline/predict/input_listing.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/format/layout.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/paths/path.h"

namespace shardline::predict {
namespace {

bool HoldsAnything(storage::Storage& storage, const std::string& folder) {
  const auto listing = storage.List({.prefix = folder, .recursive = false, .page_size = 1});
  while (const auto page = listing->Next()) {
    if (!page->objects.empty() || !page->folders.empty() || !page->oddities.empty()) return true;
  }
  return false;
}

storage::ObjectInfo FindGiven(storage::Storage& storage, const std::string& path) {
  if (path.empty()) throw Error(ErrorKind::kUsage, "an image's path is empty");
  if (auto file = path.ends_with('/') ? std::nullopt : storage.Stat(path)) {
    return {.path = path, .version = std::move(file->version)};
  }
  if (HoldsAnything(storage, storage::AsFolder(path))) return {.path = storage::AsFolder(path)};
  throw Error(ErrorKind::kNotFound,
              "{} is neither a file nor a folder with anything in it. Check the path",
              Printable(path));
}

bool MayBeImage(std::string_view name) {
  return !source::IsSystemFile(name) && !source::IsHidden(name) &&
         (source::HasImageExtension(name) || !source::HasOtherExtension(name));
}

}  // namespace

InputListing::InputListing(storage::Storage& storage, const std::vector<std::string>& paths,
                           std::optional<source::Options> label_files)
    : storage_(storage), label_files_(std::move(label_files)), given_(paths.size()) {
  constexpr int kLookupsInFlight = 32;
  const bool is_remote = !paths.empty() && !storage::Scheme(paths[0]).empty();
  ParallelFor(paths.size(), is_remote ? kLookupsInFlight : 1,
              [&](std::size_t i) { given_[i] = FindGiven(storage_, paths[i]); });
}

std::optional<storage::ObjectInfo> InputListing::Next() {
  while (listed_.empty()) {
    if (!Refill()) return std::nullopt;
  }
  storage::ObjectInfo image = std::move(listed_.front());
  listed_.pop_front();
  return image;
}

bool InputListing::Refill() {
  if (auto page = listing_ ? listing_->Next() : std::nullopt) {
    TakePage(*std::move(page));
  } else if (const auto part = rows_ ? rows_->NextPart() : std::nullopt) {
    source::List(storage_, *part, [&](source::Entry&& entry) {
      listed_.push_back({.path = std::move(entry.path), .version = std::move(entry.version)});
    });
  } else if (given_.empty()) {
    return false;
  } else {
    Begin(std::move(given_.front()));
    given_.pop_front();
  }
  return true;
}

void InputListing::Begin(storage::ObjectInfo given) {
  const std::string& path = given.path;
  listing_.reset();
  rows_.reset();
  const std::string type = source::ExtensionOf(path);
  if (path.ends_with('/')) {
    folder_ = path;
    listing_ = storage_.List({.prefix = folder_});
  } else if (label_files_ && (type == "csv" || type == "tsv" || type == "txt" || type == "jsonl" ||
                              type == "json")) {
    source::Options options = *label_files_;
    options.source = path;
    options.layout = "**/{class}*";  // It fits any path, so the rows need no labels.
    options.split_column = "none";
    rows_ = std::make_unique<source::Source>(storage_, options,
                                             source::Settings{.trial_rows = UINT64_MAX});
  } else {
    listed_.push_back(std::move(given));
  }
}

void InputListing::TakePage(storage::ListPage page) {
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

bool IsPackedDataset(storage::Storage& storage, const std::string& path) {
  return !path.empty() && !source::HasImageExtension(path) &&
         storage.Stat(storage::Join(path, dataset::kManifestFile)) &&
         storage.Stat(storage::Join(path, dataset::kRejectedFile));
}

}  // namespace shardline::predict
