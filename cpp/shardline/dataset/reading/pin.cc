#include "shardline/dataset/reading/pin.h"

#include <utility>

namespace shardline::dataset {

Pin::Pin(std::string text, std::string version) : text_(std::move(text)) {
  Renew(std::move(version));
}

Pin::~Pin() { delete latest_.load(); }

void Pin::Renew(std::string version) {
  auto* const latest = new Version{std::move(version)};
  latest->earlier.reset(latest_.exchange(latest));
}

}  // namespace shardline::dataset
