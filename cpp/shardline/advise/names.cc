#include "shardline/advise/names.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "shardline/advise/catalogue.h"
#include "shardline/base/json.h"

namespace shardline::advise {
namespace {

std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == b[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// Not those of a user's catalogue, which has no say in what can be trained.
std::vector<std::string> BuiltInModels() {
  const Json models = ParseJson(BuiltInCatalogue(), "the built-in catalogue").at("models");
  std::vector<std::string> names;
  for (const auto& model : models.items()) names.push_back(model.key());
  return names;
}

}  // namespace

const std::string& NearestName(const std::vector<std::string>& names, std::string_view typed) {
  // A name that holds what was typed wins, so that "tpu" does not lead to "cpu".
  return *std::ranges::min_element(names, {}, [&](const std::string& name) {
    return std::pair(name.find(typed) == std::string::npos, EditDistance(name, typed));
  });
}

bool IsOwnModel(std::string_view model) {
  return model.find(':') != std::string_view::npos && model.find('/') == std::string_view::npos;
}

bool IsPreset(std::string_view model) {
  if (model.find("://") != std::string_view::npos) return true;
  return model.find('_') != std::string_view::npos && !IsOwnModel(model) &&
         std::ranges::count(BuiltInModels(), model) == 0;
}

std::optional<std::string> IntendedModel(std::string_view model) {
  const std::vector<std::string> names = BuiltInModels();
  std::string name = AsciiLower(model);
  if (name.find_first_of(":/") != std::string::npos || std::ranges::count(names, name) > 0) {
    return std::nullopt;
  }
  // Only KerasHub knows its presets, but none is an Application with underscores, as resnet_50 is.
  if (std::erase(name, '_') > 0 && std::ranges::count(names, name) == 0) return std::nullopt;
  return NearestName(names, name);
}

}  // namespace shardline::advise
