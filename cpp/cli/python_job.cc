#include "cli/python_job.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "shardline/base/text/text.h"

namespace shardline::cli {
namespace {

// For a program that was installed without Python, where any python3 may answer.
constexpr const char* kRunIfInstalled = R"(
import importlib.util, runpy, sys
if not getattr(importlib.util.find_spec("shardline"), "origin", None):
    sys.exit(f"error: this command needs Shardline's Python package, which {sys.executable} lacks. "
             'In the source folder, run: pip install ".[train]". SHARDLINE_PYTHON picks another Python')
runpy.run_module("shardline.job", run_name="__main__", alter_sys=True)
)";

}  // namespace

void HandToPython(const Json& description) {
  const std::optional<std::string> chosen = Environment("SHARDLINE_PYTHON");
  const std::string python = chosen.value_or("python3");
  std::string argument = CompactJson(description);

  // Linux caps one argument at 128 KiB, which a long list of images passes.
  constexpr std::size_t kLongestArgument = 100'000;
  if (argument.size() > kLongestArgument) {
    std::FILE* file = std::tmpfile();
    if (file == nullptr || std::fputs(argument.c_str(), file) < 0 || std::fflush(file) != 0) {
      throw Error(ErrorKind::kIo, "cannot write a temporary file: {}", ErrnoText(errno));
    }
    argument = fmt::format("/proc/self/fd/{}", fileno(file));
  }

  std::fflush(nullptr);
  execlp(python.c_str(), python.c_str(), chosen ? "-m" : "-c",
         chosen ? "shardline.job" : kRunIfInstalled, argument.c_str(), nullptr);
  throw Error(ErrorKind::kEnvironment,
              "cannot start {}: {}. This command needs Python with the shardline package; "
              "set SHARDLINE_PYTHON to that interpreter",
              python, ErrnoText(errno));
}

}  // namespace shardline::cli
