#include "cli/python_job.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "shardline/base/text/text.h"

namespace shardline::cli {
namespace {

// `python -m` would put the working directory first on the path, where someone else's random.py
// may lie. A program that was installed without Python may reach one that lacks the package.
constexpr const char* kRunJob = R"(
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, runpy
if not getattr(importlib.util.find_spec("shardline"), "origin", None):
    sys.exit(f"error: this command needs Shardline's Python package, which {sys.executable} lacks. "
             'In the source folder, run: pip install ".[train]". SHARDLINE_PYTHON picks another Python')
runpy.run_module("shardline.job", run_name="__main__", alter_sys=True)
)";

}  // namespace

void HandToPython(const Json& description) {
  const std::string python = Environment("SHARDLINE_PYTHON").value_or("python3");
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
  execlp(python.c_str(), python.c_str(), "-c", kRunJob, argument.c_str(), nullptr);
  throw Error(ErrorKind::kEnvironment,
              "cannot start {}: {}. This command needs Python with the shardline package; "
              "set SHARDLINE_PYTHON to that interpreter",
              python, ErrnoText(errno));
}

}  // namespace shardline::cli
