#include "shardline/loader/loader.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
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
using Flat = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <typename T>
std::vector<T> Copy(const Flat<T>& array) {
  return {array.data(), array.data() + array.size()};
}

class PythonLoader {
 public:
  PythonLoader(const dataset::Dataset& dataset, const loader::Options& options, double outage)
      : height_(options.size),
        width_(options.width == 0 ? options.size : options.width),
        running_(std::make_unique<Running>(dataset, options, outage)) {}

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

  const std::size_t height_;
  const std::size_t width_;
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
  using loader::Options;
  nb::enum_<loader::Augment>(module, "Augment")
      .value("none", loader::Augment::kNone)
      .value("light", loader::Augment::kLight)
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
  nb::class_<Options>(module, "LoaderOptions")
      .def(nb::init<>())
      .def_rw("split", &Options::split)
      .def_rw("batch_size", &Options::batch_size)
      .def_rw("size", &Options::size)
      .def_rw("training", &Options::training)
      .def_rw("augment", &Options::augment)
      .def_rw("flip", &Options::flip)
      .def_rw("eval_crop", &Options::eval_crop)
      .def_rw("seed", &Options::seed)
      .def_rw("epochs", &Options::epochs, nb::arg().none())
      .def_rw("start_step", &Options::start_step)
      .def_rw("host", &Options::host)
      .def_rw("hosts", &Options::hosts)
      .def_rw("threads", &Options::threads)
      .def_rw("epoch", &Options::epoch)
      .def_rw("drop_remainder", &Options::drop_remainder)
      .def_rw("pad", &Options::pad)
      .def_rw("width", &Options::width)
      .def_rw("policy", &Options::policy)
      .def_rw("erase", &Options::erase)
      .def_rw("order", &Options::order)
      .def_rw("share", &Options::share)
      .def_rw("sample", &Options::sample)
      .def("set_ids", [](Options& self, const Flat<std::int64_t>& ids) { self.ids = Copy(ids); })
      .def("set_weights",
           [](Options& self, const Flat<double>& weights) { self.weights = Copy(weights); });
  nb::class_<PythonLoader>(module, "Loader")
      .def(nb::init<const dataset::Dataset&, const Options&, double>())
      .def("wait", &PythonLoader::Wait)
      .def("next", &PythonLoader::Next);
  module.def("count_interrupts", CountInterrupts);
}

}  // namespace shardline::bindings
