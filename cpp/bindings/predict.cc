#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>
#include <string>

#include "bindings/bindings.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/image/encode.h"
#include "shardline/pack/options.h"
#include "shardline/predict/batch_decoder.h"
#include "shardline/predict/input_listing.h"
#include "shardline/record/bundle.h"

namespace shardline::bindings {
namespace {

// Paths cross as JSON holds them.
class PythonInputListing {
 public:
  PythonInputListing(const std::string& paths, const std::string& label_file_options)
      : listing_(*storage_, ReadJson(paths, "the list of images", NamesFromJson),
                 source::OptionsFromJson(ParseJson(label_file_options, "the options"))) {}

  // A few hundred paths with their versions, or none at the end.
  std::vector<std::pair<std::string, std::string>> Next() {
    constexpr std::size_t kMostImages = 512;
    return WithoutGil([this] {
      std::vector<std::pair<std::string, std::string>> images;
      for (std::optional<storage::ObjectInfo> image;
           images.size() < kMostImages && (image = listing_.Next());) {
        images.emplace_back(EscapeBytes(image->path), image->version);
      }
      return images;
    });
  }

 private:
  const StoppableStorage storage_;
  predict::InputListing listing_;
};

using Pictures = nb::ndarray<std::uint8_t, nb::shape<-1, -1, -1, 3>, nb::c_contig, nb::device::cpu>;

using Picture =
    nb::ndarray<const std::uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;

class PythonBatchDecoder {
 public:
  PythonBatchDecoder(const std::string& card, int threads)
      : decoder_(*storage_, predict::ViewOf(card), threads) {}

  std::vector<std::string> Files(std::vector<std::string> paths, const Pictures& out) {
    for (std::string& path : paths) path = UnescapeBytes(path);
    const std::span rgb = Room(out, paths.size());
    return Shown(WithoutGil([&] { return decoder_.DecodeFiles(paths, rgb); }));
  }

  std::vector<std::string> Records(const std::vector<nb::bytes>& encoded, const Pictures& out) {
    std::vector<std::string> images;
    images.reserve(encoded.size());
    for (const nb::bytes& each : encoded) images.emplace_back(View(each));
    const std::span rgb = Room(out, images.size());
    return Shown(WithoutGil([&] { return decoder_.DecodeRecords(std::move(images), rgb); }));
  }

 private:
  std::span<std::uint8_t> Room(const Pictures& out, std::size_t count) const {
    if (out.size() != count * 3 * image::Area(decoder_.size()))
      throw nb::value_error("the array does not fit the batch");
    return {out.data(), out.size()};
  }

  static std::vector<std::string> Shown(std::vector<std::string> errors) {
    for (std::string& error : errors) error = Printable(error);
    return errors;
  }

  const StoppableStorage storage_;
  predict::BatchDecoder decoder_;
};

void BindBundle(nb::module_& module) {
  nb::class_<record::BundledTensor>(module, "BundledTensor")
      .def(nb::init<std::string, std::vector<std::int64_t>, std::uint64_t, std::uint64_t, bool>());
  module.def("bundled_strings", [](const std::vector<nb::bytes>& strings) {
    std::vector<std::string_view> views(strings.size());
    std::ranges::transform(strings, views.begin(), View);
    return Bytes(record::BundledStrings(views));
  });
  using File = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  module.def("bundle_index", [](std::vector<record::BundledTensor> tensors, const File& file) {
    const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
    return Bytes(WithoutGil([&] { return record::BundleIndex(std::move(tensors), bytes); }));
  });
}

}  // namespace

void BindPredict(nb::module_& module) {
  BindBundle(module);
  module.def("encode_jpeg", [](const Picture& rgb, int quality) {
    const image::Size size = {static_cast<int>(rgb.shape(1)), static_cast<int>(rgb.shape(0))};
    return Bytes(image::EncodeJpeg({size, 3, {rgb.data(), rgb.data() + rgb.size()}}, quality));
  });
  nb::class_<PythonInputListing>(module, "InputListing")
      .def(nb::init<const std::string&, const std::string&>(),
           nb::call_guard<GilRelease, EngineCall>())
      .def("next", &PythonInputListing::Next);
  nb::class_<PythonBatchDecoder>(module, "BatchDecoder")
      .def(nb::init<const std::string&, int>())
      .def("files", &PythonBatchDecoder::Files)
      .def("records", &PythonBatchDecoder::Records);
  module.def("are_datasets", [](const std::vector<std::string>& paths) {
    return WithStorage({}, [&](storage::Storage& storage) {
      std::vector<bool> answers;
      answers.reserve(paths.size());
      for (const std::string& path : paths)
        answers.push_back(predict::IsPackedDataset(storage, UnescapeBytes(path)));
      return answers;
    });
  });
}

}  // namespace shardline::bindings
