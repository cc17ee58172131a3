#include "shardline/source/labels/matching/locate.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/source/labels/parsing/columns.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

std::string Decomposed(const std::string& text) {
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> result(
      utf8proc_NFD(reinterpret_cast<const utf8proc_uint8_t*>(text.c_str())), std::free);
  return result ? reinterpret_cast<const char*>(result.get()) : text;
}

// An id such as 1000.0, which a column of floats makes of 1000.
std::string WithWholeId(std::string_view path) {
  if (!path.ends_with(".0")) return std::string(path);
  return std::string(storage::FolderOf(path)) + WithoutZeroFraction(storage::NameOf(path));
}

// Folders and files are often made by different tools, so each may be spelt its own way.
std::set<std::string> OtherSpellings(const Reference& reference) {
  const std::string written = reference.path.substr(reference.root_size);
  if (std::string whole = WithWholeId(reference.path); whole != reference.path) return {whole};
  if (std::ranges::all_of(written, [](unsigned char c) { return c < 0x80; })) return {};
  const auto forms = [&](std::string_view part) {
    const std::string composed = ComposeAccents(part);
    return std::set{std::string(part), composed, Decomposed(composed)};
  };
  std::set<std::string> paths;
  for (const std::string& folder : forms(storage::FolderOf(written))) {
    for (const std::string& name : forms(storage::NameOf(written))) {
      paths.insert(reference.path.substr(0, reference.root_size).append(folder).append(name));
    }
  }
  paths.erase(reference.path);
  return paths;
}

// Storage may refuse even to look for such a name.
bool CannotExist(std::string_view path) {
  if (path.find('\0') != std::string_view::npos) return true;
  return !IsOnDisk(path) && (path.size() > 1024 || path.find_first_of("\r\n") < path.size());
}

// One spelling of a reference. Files that fit it lie in [stem, stem + "/").
struct Sought {
  Sought(std::string_view whole, std::size_t reference)
      : path(whole), stem(WithoutImageExtension(whole)), index(reference) {
    const std::size_t bucket_end = whole.find('/', storage::Scheme(whole).size() + 3);
    scope = IsOnDisk(whole) ? storage::FolderOf(whole) : whole.substr(0, bucket_end + 1);
  }

  std::string_view path;
  std::string_view stem;
  std::string_view scope;  // What one listing covers: a folder on disk, or a bucket.
  std::size_t index;
};

void Offer(const Sought& sought, const storage::ObjectInfo& file, Located& located) {
  if (file.path == sought.path) {
    located = {.file = file};
    return;
  }
  const bool extension_given = sought.stem.size() < sought.path.size();
  if (extension_given && ExtensionOf(file.path) != ExtensionOf(sought.path)) return;
  if (!located.file) {
    located.file = file;
  } else if (located.file->path != sought.path) {
    located.rival = file.path;
  }
}

// Merges sorted names of one scope with a listing. In a bucket it leaps over the gaps.
void Scan(storage::Storage& storage, std::span<const Sought> sought, std::span<Located> located) {
  const auto end_of = [](const Sought& one) { return std::string(one.stem) + '/'; };
  const std::string_view first = sought.front().stem;
  const auto shared = std::ranges::mismatch(first, sought.back().stem).in1 - first.begin();
  storage::ListRequest request{.prefix = std::string(storage::FolderOf(first.substr(0, shared))),
                               .recursive = !IsOnDisk(first),
                               .start = std::string(first)};
  for (const Sought& one : sought) request.end = std::max(request.end, end_of(one));

  Lister lister(storage, request);
  auto next = sought.begin();
  while (const std::optional<Found> found = lister.Next()) {
    const std::string& path = found->object.path;
    if (!found->is_folder && !found->oddity) {
      for (const Sought& one :
           std::ranges::equal_range(sought, WithoutImageExtension(path), {}, &Sought::stem)) {
        Offer(one, found->object, located[&one - sought.data()]);
      }
    }
    if (!request.recursive || !lister.AtEndOfPage()) continue;
    while (next != sought.end() && end_of(*next) <= path) ++next;
    if (next == sought.end()) break;
    if (next->stem <= path) continue;
    request.start = next->stem;
    lister = Lister(storage, request);
  }
}

// Runs `look`, and says whether a disk denied it. In a bucket, that is a fault of the whole job.
template <typename Look>
bool IsDenied(std::string_view path, Look look) {
  try {
    look();
    return false;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kPermission || !IsOnDisk(path)) throw;
    return true;
  }
}

void Search(storage::Storage& storage, std::vector<Sought> sought, std::vector<Located>& located) {
  constexpr std::size_t kListingsInFlight = 16;
  if (sought.empty()) return;
  std::ranges::sort(sought, {}, [](const Sought& one) { return std::tie(one.scope, one.stem); });
  const std::size_t longest = std::max<std::size_t>(64, sought.size() / kListingsInFlight);
  std::vector<std::size_t> starts;
  bool remote = false;
  for (std::size_t i = 0; i < sought.size(); ++i) {
    const bool in_bucket = !IsOnDisk(sought[i].path);
    if (i == 0 || sought[i].scope != sought[i - 1].scope ||
        (in_bucket && i - starts.back() == longest)) {
      starts.push_back(i);
    }
    remote |= in_bucket;
  }
  starts.push_back(sought.size());

  std::vector<Located> found(sought.size());
  ParallelFor(starts.size() - 1, remote ? kListingsInFlight : 1, [&](std::size_t run) {
    const auto names = std::span(sought).subspan(starts[run], starts[run + 1] - starts[run]);
    const auto results = std::span(found).subspan(starts[run], names.size());
    if (IsDenied(names[0].path, [&] { Scan(storage, names, results); })) {
      for (Located& result : results) result.unreadable = true;
    }
  });
  for (std::size_t i = 0; i < sought.size(); ++i) {
    Located& result = located[sought[i].index];
    if (!result.file && (found[i].file || found[i].unreadable)) result = std::move(found[i]);
  }
}

}  // namespace

Reference ResolvePath(const std::string& root, std::string_view written) {
  if (written.starts_with("file://")) written.remove_prefix(7);
  if (!IsOnDisk(written)) return {std::string(written)};
  std::string path = written.starts_with('/') ? "" : root;
  const std::size_t typed = path.size();
  path += written;
  std::replace(path.begin() + typed, path.end(), '\\', '/');
  // A URI's scheme and bucket are not folders.
  const std::size_t top = IsOnDisk(path) ? 0 : path.find('/', path.find("://") + 3);
  if (path.find("//", top) != std::string::npos || path.find("./", top) != std::string::npos) {
    path = path.substr(0, top) +
           std::filesystem::path(path.substr(top)).lexically_normal().generic_string();
  }
  const std::size_t root_size = path.starts_with(root) ? root.size() : 0;
  return {std::move(path), root_size};
}

std::string KeyOf(std::string_view path) {
  return ComposeAccents(WithWholeId(WithoutImageExtension(path)));
}

std::vector<Located> Locate(storage::Storage& storage, const std::vector<Reference>& references) {
  std::vector<Located> located(references.size());
  std::vector<Sought> sought;
  for (std::size_t i = 0; i < references.size(); ++i) {
    const std::string& path = references[i].path;
    if (CannotExist(path)) continue;
    if (IsOnDisk(path) && HasImageExtension(path)) {
      located[i].unreadable = IsDenied(path, [&] { located[i].file = storage.Stat(path); });
    }
    if (!located[i].file) sought.emplace_back(path, i);
  }
  Search(storage, std::exchange(sought, {}), located);

  std::vector<std::pair<std::string, std::size_t>> spellings;
  for (std::size_t i = 0; i < references.size(); ++i) {
    if (located[i].file) continue;
    for (const std::string& path : OtherSpellings(references[i])) {
      if (!CannotExist(path)) spellings.emplace_back(path, i);
    }
  }
  for (const auto& [path, index] : spellings) sought.emplace_back(path, index);
  Search(storage, std::move(sought), located);
  return located;
}

}  // namespace shardline::source
