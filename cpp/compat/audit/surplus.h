#pragma once

#include "shardline/audit/report/drop_list.h"

namespace shardline::audit {

inline Selection Surplus(const Duplicates& group, const std::vector<Picture>& pictures) {
  return CopiesToDrop(group, pictures);
}

}  // namespace shardline::audit
