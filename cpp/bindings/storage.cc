// The engine's storage, a call at a time. Nothing stays open, so Python may fork and pickle.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <cerrno>
#include <fstream>
#include <mutex>
#include <optional>
#include <vector>

#include "bindings/bindings.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/local/local.h"
#include "shardline/storage/local/writer.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::bindings {
namespace {

using storage::Storage;

// Calls `work(storage, path)` without the GIL. With an `outage` of 0, a bucket gets one try.
template <typename Work>
auto AtPath(const nb::bytes& path, double outage, Work work) {
  std::mutex mutex;
  std::vector<std::string> notes;
  storage::OpenOptions options = ReadingOptions(outage);
  options.retries = outage > 0;
  options.note = [&](std::string_view note) {
    const std::scoped_lock lock(mutex);
    notes.emplace_back(note);
  };
  // Through sys.stderr, which a notebook shows.
  const auto say_notes = [&] {
    std::vector<std::string> taken;
    {
      const std::scoped_lock lock(mutex);
      taken.swap(notes);
    }
    for (const std::string& note : taken) {
      nb::module_::import_("shardline._base.console").attr("say")(note);
    }
  };
  StoppableStorage storage(options);
  const std::string where(View(path));
  return Interruptibly([&] { return work(*storage, where); }, [&] { storage.Stop(); }, say_notes);
}

// Nothing if the object is not as `work` took it to be.
template <typename Work>
auto UnlessChanged(Work work) -> std::optional<decltype(work())> {
  try {
    return work();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kChanged) throw;
    return std::nullopt;
  }
}

// Calls `take` on a reader of the object, and again if that is replaced meanwhile. Returns the
// version that was read, or nothing if there is no object.
template <typename Take>
std::optional<std::string> ReadLatest(Storage& storage, const std::string& path, Take take) {
  while (const std::optional<storage::ObjectInfo> object = storage.Stat(path)) {
    const auto read = [&] {
      storage::BlockReader reader(storage, *object);
      take(reader);
      return object->version;
    };
    if (auto version = UnlessChanged(read)) return version;
  }
  return std::nullopt;
}

nb::list ListFiles(const nb::bytes& folder, double outage) {
  std::vector<std::string> names;
  AtPath(folder, outage, [&](Storage& storage, const std::string& prefix) {
    storage::ForEachObject(storage, {.prefix = prefix}, [&](const storage::ObjectInfo& object) {
      names.push_back(object.path.substr(prefix.size()));
    });
  });
  nb::list listed;
  for (const std::string& name : names) listed.append(Bytes(name));
  return listed;
}

bool HasFile(const nb::bytes& file, double outage) {
  return AtPath(file, outage, [](Storage& storage, const std::string& path) {
    return storage.Stat(path).has_value();
  });
}

// The content and its version.
std::optional<nb::tuple> ReadContent(const nb::bytes& file, double outage) {
  std::string content;
  const auto version = AtPath(file, outage, [&](Storage& storage, const std::string& path) {
    return ReadLatest(storage, path, [&](storage::BlockReader& reader) {
      content.clear();
      for (std::string block; !(block = reader.Next()).empty();) content += block;
    });
  });
  if (!version) return std::nullopt;
  return nb::make_tuple(Bytes(content), *version);
}

// The new version, or nothing if the file does not have the `version` given.
std::optional<std::string> WriteContent(const nb::bytes& file, double outage,
                                        const nb::bytes& content,
                                        const std::optional<std::string>& version) {
  return AtPath(file, outage,
                [&, bytes = View(content)](Storage& storage, const std::string& path) {
                  return UnlessChanged([&] {
                    const auto writer = storage.Replace(path, version);
                    writer->Append(bytes);
                    return writer->Publish().version;
                  });
                });
}

void DownloadFile(const nb::bytes& file, double outage, const std::string& local) {
  AtPath(file, outage, [&](Storage& storage, const std::string& path) {
    const auto copy = [&](storage::BlockReader& reader) {
      std::ofstream out(local, std::ios::binary);
      for (std::string block; !(block = reader.Next()).empty();) {
        if (out.write(block.data(), std::ssize(block)).flush()) continue;
        throw Error(ErrorKind::kIo, "cannot read {}: {}. Check the free space in TMPDIR",
                    Printable(path), ErrnoText(errno));
      }
    };
    if (!ReadLatest(storage, path, copy)) throw storage::PosixError(ENOENT, "read", path);
  });
}

void UploadFile(const nb::bytes& file, double outage, const std::string& local) {
  AtPath(file, outage, [&](Storage& storage, const std::string& path) {
    const auto writer = storage.Replace(path, std::nullopt);
    storage::BlockReader reader(storage, storage.Stat(local).value());
    for (std::string block; !(block = reader.Next()).empty();) writer->Append(block);
    writer->Publish();
  });
}

void DeleteFile(const nb::bytes& file, double outage, const std::optional<std::string>& version) {
  AtPath(file, outage, [&](Storage& storage, const std::string& path) {
    version ? storage.DeleteVersion(path, *version) : storage.Delete(path);
  });
}

}  // namespace

void BindStorage(nb::module_& module) {
  using namespace nb::literals;
  nb::module_ files = module.def_submodule("storage");
  files.attr("SCRATCH_PREFIX") = std::string(storage::kScratchPrefix);
  files.def("names", ListFiles);
  files.def("has", HasFile);
  files.def("read", ReadContent);
  files.def("write", WriteContent, "file"_a, "outage"_a, "content"_a, "version"_a = nb::none());
  files.def("download", DownloadFile);
  files.def("upload", UploadFile);
  files.def("delete", DeleteFile, "file"_a, "outage"_a, "version"_a = nb::none());
  files.def("scratch_beside", [](const nb::bytes& file) {
    const std::string path(View(file));
    storage::SweepScratchBeside(path);
    return Bytes(storage::ScratchBeside(path));
  });
  nb::class_<storage::Draft>(files, "Draft")
      .def("__init__",
           [](storage::Draft* self, const nb::bytes& path) {
             storage::RequireNoNul(View(path));
             new (self) storage::Draft(std::string(View(path)));
           })
      .def_prop_ro("address", [](const storage::Draft& self) { return Bytes(self.Address()); })
      .def("replace", [](storage::Draft& self) { WithoutGil([&] { self.Replace(); }); });
}

}  // namespace shardline::bindings
