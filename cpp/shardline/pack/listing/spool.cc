#include "shardline/pack/listing/spool.h"

#include <utility>

namespace shardline::pack {

void Spool::Take(source::Entry& entry) {
  entry.offset = file_.Append(std::exchange(entry.content, {}));
  entry.path = file_.Path();
}

}  // namespace shardline::pack
