#include "shardline/pack/listing/spool.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "shardline/base/text/text.h"

namespace shardline::pack {

void Spool::Take(source::Entry& entry) {
  const auto failure = [](int code) {
    return Error(ErrorKind::kIo,
                 "cannot hold the images of compressed files in {}: {}. Set TMPDIR to a folder "
                 "with room for them all",
                 Printable(Environment("TMPDIR").value_or("/tmp")), ErrnoText(code));
  };
  if (!file_) {
    std::string path = Environment("TMPDIR").value_or("/tmp") + "/shardline-XXXXXX";
    file_ = storage::FileDescriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file_) throw failure(errno);
    unlink(path.c_str());
  }
  const std::string content = std::exchange(entry.content, {});
  for (std::string_view rest = content; !rest.empty();) {
    const ssize_t written = write(file_.get(), rest.data(), rest.size());
    if (written < 0 && errno != EINTR) throw failure(errno);
    if (written > 0) rest.remove_prefix(written);
  }
  entry.path = fmt::format("/proc/self/fd/{}", file_.get());
  entry.offset = std::exchange(size_, size_ + content.size());
}

}  // namespace shardline::pack
