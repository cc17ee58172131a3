#include "shardline/source/sorting/scratch_file.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "shardline/base/text/text.h"

namespace shardline::source {
namespace {

std::string ScratchFolder() { return Environment("TMPDIR").value_or("/tmp"); }

}  // namespace

// Calls `transfer`, which is pread or pwrite, until it has moved all the bytes.
template <typename Transfer, typename Byte>
void ScratchFile::TransferAll(Transfer transfer, Byte* bytes, std::size_t length,
                              std::uint64_t offset) const {
  for (std::size_t done = 0; done < length;) {
    const ssize_t count = transfer(file_.get(), bytes + done, length - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throw Failure(count < 0 ? errno : EIO);
    done += count;
  }
}

std::uint64_t ScratchFile::Append(std::string_view bytes) {
  if (!file_) {
    std::string path = ScratchFolder() + "/shardline-XXXXXX";
    file_ = storage::FileDescriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file_) throw Failure(errno);
    unlink(path.c_str());
  }
  TransferAll(pwrite, bytes.data(), bytes.size(), size_);
  return std::exchange(size_, size_ + bytes.size());
}

std::string ScratchFile::Read(std::uint64_t offset, std::size_t length) const {
  std::string bytes(length, '\0');
  TransferAll(pread, bytes.data(), length, offset);
  return bytes;
}

std::string ScratchFile::Path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

void ScratchFile::Clear() {
  file_ = storage::FileDescriptor();
  size_ = 0;
}

Error ScratchFile::Failure(int code) const {
  return {ErrorKind::kIo,  "cannot {} in {}: {}. Set TMPDIR to a folder with room for {}",
          purpose_,        Printable(ScratchFolder()),
          ErrnoText(code), need_};
}

}  // namespace shardline::source
