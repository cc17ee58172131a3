#include "shardline/loader/loader.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "bindings/bindings.h"

namespace shardline::bindings {
namespace {

template <typename T>
auto ArrayOver(T* data, std::initializer_list<std::size_t> shape, nb::handle owner) {
  return nb::ndarray<nb::numpy, T>(data, shape, owner);
}

template <typename T>
std::vector<T> VectorFrom(nb::handle array) {
  const auto flat =
      nb::cast<nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>>(array);
  return {flat.data(), flat.data() + flat.size()};
}

// From a `shardline.loading.LoadOptions`, which gives each enumerator by its name.
loader::Options LoaderOptionsFrom(nb::handle request) {
  const auto read = [&]<typename Field>(const char* name, Field& field) {
    nb::object value = request.attr(name);
    if constexpr (std::is_enum_v<Field>) value = nb::type<Field>()[value];
    field = nb::cast<Field>(value);
  };
  loader::Options options;
  read("split", options.split);
  read("batch_size", options.batch_size);
  read("training", options.training);
  read("augment", options.augment);
  read("flip", options.flip);
  read("eval_crop", options.eval_crop);
  read("seed", options.seed);
  read("epochs", options.epochs);
  read("start_step", options.start_step);
  read("host", options.host);
  read("hosts", options.hosts);
  read("threads", options.threads);
  read("epoch", options.epoch);
  read("drop_remainder", options.drop_remainder);
  read("pad", options.pad);
  read("policy", options.policy);
  read("erase", options.erase);
  read("order", options.order);
  std::tie(options.size, options.width) = nb::cast<std::pair<int, int>>(request.attr("size"));
  if (nb::isinstance<nb::float_>(request.attr("subset"))) {
    read("subset", options.share);
  } else {
    options.ids = VectorFrom<std::int64_t>(request.attr("subset"));
  }
  if (nb::isinstance<nb::str>(request.attr("sample"))) {
    read("sample", options.sample);
  } else {
    options.weights = VectorFrom<double>(request.attr("sample"));
  }
  return options;
}

class PythonLoader {
 public:
  PythonLoader(const dataset::Dataset& dataset, nb::handle request, double outage) {
    const loader::Options options = LoaderOptionsFrom(request);
    height_ = options.size;
    width_ = options.width;
    running_ = std::make_unique<Running>(dataset, options, outage);
  }

  ~PythonLoader() {
    // A forked child has none of the threads, so it must not wait for them.
    if (getpid() != process_) std::ignore = running_.release();
  }

  // Whether `Next` would return at once, after waiting up to that long.
  bool Wait(double seconds) {
    const auto patience =
        std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
    return WithoutGil([&] { return running_->loader.Wait(patience); });
  }

  // (images, labels, mask, ids) sharing the batch's memory, or None after the last.
  nb::object Next() {
    std::optional<loader::Batch> next = WithoutGil([this] { return running_->loader.Next(); });
    if (!next) return nb::none();

    auto* batch = new loader::Batch(*std::move(next));
    const nb::capsule owner(batch,
                            [](void* done) noexcept { delete static_cast<loader::Batch*>(done); });
    const std::size_t count = batch->ids.size();
    return nb::make_tuple(
        ArrayOver(batch->images.get(), {count, height_, width_, 3}, owner),
        ArrayOver(batch->labels.data(), {count, batch->labels.size() / count}, owner),
        ArrayOver(reinterpret_cast<bool*>(batch->mask.data()), {count}, owner),
        ArrayOver(batch->ids.data(), {count}, owner));
  }

 private:
  struct Running {
    Running(const dataset::Dataset& dataset, const loader::Options& options, double outage)
        : storage(ReadingOptions(outage)), loader(*storage, dataset, options) {}
    ~Running() { storage.Stop(); }

    StoppableStorage storage;
    loader::Loader loader;
  };

  std::size_t height_ = 0;
  std::size_t width_ = 0;
  const pid_t process_ = getpid();
  std::unique_ptr<Running> running_;
};

// Python tells only its main thread of a signal. This counts SIGINTs on their way to Python's
// handler, from the first call on, and again after `signal.signal` has put that handler back.
int CountInterrupts() {
  static std::atomic<int> count = 0;
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  static const auto python_handler = action.sa_handler;
  const bool plain =
      (action.sa_flags & SA_SIGINFO) == 0 && python_handler != SIG_DFL && python_handler != SIG_IGN;
  if (plain && action.sa_handler == python_handler) {
    action.sa_handler = [](int signal) {
      ++count;
      python_handler(signal);
    };
    sigaction(SIGINT, &action, nullptr);
  }
  return count;
}

}  // namespace

void BindLoader(nb::module_& module) {
  nb::enum_<loader::Augment>(module, "Augment")
      .value("none", loader::Augment::kNone)
      .value("light", loader::Augment::kLight)
      .value("whole", loader::Augment::kWhole)
      .value("imagenet", loader::Augment::kImagenet);
  nb::enum_<loader::EvalCrop>(module, "EvalCrop")
      .value("center", loader::EvalCrop::kCenter)
      .value("full", loader::EvalCrop::kFull)
      .value("pad", loader::EvalCrop::kPad);
  nb::enum_<loader::Policy>(module, "Policy")
      .value("none", loader::Policy::kNone)
      .value("trivial", loader::Policy::kTrivial)
      .value("rand", loader::Policy::kRand);
  nb::enum_<loader::Order>(module, "Order")
      .value("static", loader::Order::kStatic)
      .value("elastic", loader::Order::kElastic);
  nb::enum_<loader::Sample>(module, "Sample")
      .value("none", loader::Sample::kNone)
      .value("balanced", loader::Sample::kBalanced)
      .value("sqrt", loader::Sample::kSqrt);
  nb::class_<PythonLoader>(module, "Loader")
      .def(nb::init<const dataset::Dataset&, nb::handle, double>())
      .def("wait", &PythonLoader::Wait)
      .def("next", &PythonLoader::Next);
  module.def("count_interrupts", CountInterrupts);
}

}  // namespace shardline::bindings
