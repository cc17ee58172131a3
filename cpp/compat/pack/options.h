#include <nlohmann/json.hpp>

namespace shardline::pack {

inline Json Recipe(const Options& options) { return ContentOptions(options); }

}  // namespace shardline::pack
