#include "shardline/image/codecs/shared_library.h"

#include <dlfcn.h>

#include <optional>

#include "shardline/base/text/text.h"

namespace shardline::image {

SharedLibrary::SharedLibrary(const Description& description)
    : formats_(description.formats),
      advice_(fmt::format("Run `sudo apt-get install {}`, or set {} to the library's path",
                          description.package, description.variable)) {
  const std::optional<std::string> chosen = Environment(description.variable);
  std::string cause;
  for (const char* soname : description.sonames) {
    handle_ = dlopen(chosen ? chosen->c_str() : soname, RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (cause.empty()) cause = dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc.
  }
  throw Missing(cause);
}

void* SharedLibrary::Symbol(const char* name) const {
  void* const symbol = dlsym(handle_, name);
  if (symbol == nullptr) throw Missing(fmt::format("the library is too old to have {}", name));
  return symbol;
}

Error SharedLibrary::Missing(std::string_view cause) const {
  return {ErrorKind::kEnvironment, "this machine cannot read {} images ({}). {}", formats_,
          Printable(cause), advice_};
}

std::string VersionIfPresent(std::string (*version)()) {
  try {
    return version();
  } catch (const Error&) {
    return std::string(kAbsent);
  }
}

}  // namespace shardline::image
