#include "shardline/image/jpeg/entropy/unstuff.h"

#include <algorithm>
#include <cstring>

namespace shardline::image::jpeg {

Unstuffed Unstuff(std::string_view in, std::uint8_t* out, std::vector<std::uint32_t>* dropped,
                  std::size_t origin) {
  Unstuffed done;
  while (done.read < in.size()) {
    const std::size_t found = std::min(in.find('\xff', done.read), in.size());
    std::memcpy(out + done.written, in.data() + done.read, found - done.read);
    done = {found, done.written + found - done.read};
    if (found + 1 >= in.size() || in[found + 1] != 0) break;
    out[done.written++] = 0xff;
    done.read += 2;
    if (dropped != nullptr) dropped->push_back(origin + done.written);
  }
  return done;
}

}  // namespace shardline::image::jpeg
