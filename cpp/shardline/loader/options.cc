#include "shardline/loader/options.h"

#include <algorithm>
#include <cmath>

#include "shardline/base/error.h"

namespace shardline::loader {

Options Checked(Options options) {
  constexpr int kLargestSize = 16'384;
  constexpr std::uint64_t kLargestBatchBytes = std::uint64_t{16} << 30;
  if (options.width == 0) options.width = options.size;
  const auto [least, most] = std::minmax(options.size, options.width);
  if (options.batch_size < 1 || least < 1 || most > kLargestSize) {
    throw Error(ErrorKind::kUsage, "batch_size must be positive and size from 1 to {}",
                kLargestSize);
  }
  if (std::uint64_t{3} * options.size * options.width * options.batch_size > kLargestBatchBytes) {
    throw Error(ErrorKind::kUsage, "a batch of {} images at {} x {} px is over the limit of 16 GiB",
                options.batch_size, options.size, options.width);
  }
  if (options.host < 0 || options.host >= options.hosts) {
    throw Error(ErrorKind::kUsage, "host is {}, and must be from 0 to hosts - 1, which is {}",
                options.host, options.hosts - 1);
  }
  if (options.order == Order::kElastic && kElasticHosts % options.hosts != 0) {
    throw Error(ErrorKind::kUsage,
                "the elastic order needs a number of hosts that divides {}, and hosts is {}. The "
                "static order takes any",
                kElasticHosts, options.hosts);
  }
  if (std::isnan(options.erase) || options.erase < 0 || options.erase > 1) {
    throw Error(ErrorKind::kUsage, "erase is {}, and must be from 0 to 1", options.erase);
  }
  std::ranges::sort(options.ids);
  return options;
}

}  // namespace shardline::loader
