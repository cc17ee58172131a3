#include "shardline/storage/inflater.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>

#include "shardline/base/error.h"

namespace shardline::storage {

Inflater::Inflater() : stream_(std::make_unique<z_stream>()), output_(256 << 10, '\0') {
  constexpr int kGzipOrZlib = 32;
  if (inflateInit2(stream_.get(), MAX_WBITS + kGzipOrZlib) != Z_OK) throw std::bad_alloc();
}

Inflater::~Inflater() { inflateEnd(stream_.get()); }

std::string_view Inflater::Inflate(std::string_view& input) {
  if (member_ended_) inflateReset(stream_.get());
  const auto offered = static_cast<uInt>(std::min<std::size_t>(input.size(), 1 << 30));
  stream_->next_in = reinterpret_cast<const Bytef*>(input.data());
  stream_->avail_in = offered;
  stream_->next_out = reinterpret_cast<Bytef*>(output_.data());
  stream_->avail_out = output_.size();
  const int status = inflate(stream_.get(), Z_NO_FLUSH);
  member_ended_ = status == Z_STREAM_END;
  if (status != Z_OK && !member_ended_) {
    throw Error(ErrorKind::kData, "its compression is damaged or cut short");
  }
  input.remove_prefix(offered - stream_->avail_in);
  return {output_.data(), output_.size() - stream_->avail_out};
}

}  // namespace shardline::storage
