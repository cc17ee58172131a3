#include <exception>

#include "bindings/bindings.h"
#include "shardline/base/error.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/image/image.h"

namespace shardline::bindings {
namespace {

void Raise(const char* type, const std::exception& error, const Suggestions& suggestions = {}) {
  const nb::object errors = nb::module_::import_("shardline._base.errors");
  const std::string_view message = error.what();
  const std::string text = IsUtf8(message) ? std::string(message) : Printable(message);
  Json failure = {{"error", text}};
  AddSuggestions(failure, suggestions);
  const nb::object fields =
      nb::module_::import_("json").attr("loads")(CompactJson(failure).c_str());
  PyErr_SetObject(errors.attr(type).ptr(), errors.attr(type).attr("from_json")(fields).ptr());
}

const char* PythonType(ErrorKind kind) {
  if (kind == ErrorKind::kUsage) return "UsageError";
  return kind == ErrorKind::kTransient ? "UnavailableError" : "ShardlineError";
}

void TranslateError(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    Raise(PythonType(error.kind()), error, error.suggestions());
  } catch (const image::BadImage& error) {
    Raise("ShardlineError", error);
  }
}

}  // namespace

NB_MODULE(_native, module) {
  // A loader that is still open when Python exits is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(TranslateError);
  BindConsole(module);
  BindStorage(module);
  BindDataset(module);
  BindLoader(module);
  BindCommands(module);
  BindTrainedOn(module);
  BindPredict(module);
  BindSteps(module);
}

}  // namespace shardline::bindings
