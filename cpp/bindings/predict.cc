#include <nanobind/stl/string.h>

#include <optional>
#include <string>

#include "bindings/bindings.h"
#include "shardline/base/json.h"
#include "shardline/base/text.h"
#include "shardline/pack/rendering.h"
#include "shardline/predict/image_files.h"

namespace shardline::bindings {
namespace {

class PythonImageFiles {
 public:
  // `paths` is a JSON list. What must be converted is converted without loss.
  PythonImageFiles(const std::string& paths, int resize, const std::string& rendering)
      : files_(*storage_, ReadJson(paths, "the list of images", NamesFromJson),
               {.resize = resize,
                .format = image::Format::kPng,
                .rendering = pack::RenderingFromJson(ParseJson(rendering, "the model's card"))}) {}

  // (path as JSON holds it, encoded, error)
  nb::tuple Next() {
    const std::optional<predict::ImageFile> file = WithoutGil([this] { return files_.Next(); });
    if (!file) throw nb::stop_iteration();
    return nb::make_tuple(EscapeBytes(file->path), Bytes(file->encoded), Printable(file->error));
  }

 private:
  const StoppableStorage storage_;
  predict::ImageFiles files_;
};

}  // namespace

void BindPredict(nb::module_& module) {
  nb::class_<PythonImageFiles>(module, "ImageFiles")
      .def(nb::init<const std::string&, int, const std::string&>(), nb::arg("paths"),
           nb::arg("resize"), nb::arg("rendering") = "{}", nb::call_guard<GilRelease, EngineCall>())
      .def("__iter__", [](nb::handle self) { return self; })
      .def("__next__", &PythonImageFiles::Next);
}

}  // namespace shardline::bindings
