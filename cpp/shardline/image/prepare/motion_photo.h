#pragma once

#include <string>

namespace shardline::image {

// Cuts a JPEG off at its end marker if a video follows, as in a phone's motion photo. Says whether.
bool DropVideo(std::string& jpeg);

}  // namespace shardline::image
