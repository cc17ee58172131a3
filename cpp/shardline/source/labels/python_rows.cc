#include "shardline/source/labels/python_rows.h"

#include "shardline/base/json/json.h"

namespace shardline::source {

std::optional<StoredImage> TakeStoredImage(Json& row) {
  const auto place = row.find("@stored");
  if (place == row.end()) return std::nullopt;
  StoredImage stored = ReadJson(place->dump(), "a row from Python", [](const Json& json) {
    return StoredImage{json.at(0), json.at(1), json.at(2)};
  });
  row.erase(place);
  return stored;
}

}  // namespace shardline::source
