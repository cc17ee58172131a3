#pragma once

#include <string>

#include "shardline/audit/audit.h"

namespace shardline::audit {

// One HTML page that needs no other file and stays under 10 MB, or 20 MB with leads. What would not
// fit is counted. It reads the pictures that it shows from the shards again.
std::string FindingsAsPage(storage::Storage& storage, const Findings& findings);

// Whether a file that starts so is such a page.
inline bool StartsPage(std::string_view start) {
  return start.starts_with("<!doctype html>") &&
         start.find("<title>Shardline audit</title>") != std::string_view::npos;
}

}  // namespace shardline::audit
