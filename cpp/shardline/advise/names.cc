#include "shardline/advise/names.h"

#include <algorithm>

#include "shardline/advise/hardware/catalogue.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/spelling.h"

namespace shardline::advise {
namespace {

// Not those of a user's catalogue, which has no say in what can be trained.
std::vector<std::string> BuiltInModels() {
  const Json models = ParseJson(BuiltInCatalogue(), "the built-in catalogue").at("models");
  std::vector<std::string> names;
  for (const auto& model : models.items()) names.push_back(model.key());
  return names;
}

}  // namespace

bool IsOwnModel(std::string_view model) {
  return model.find(':') != std::string_view::npos && model.find('/') == std::string_view::npos;
}

bool IsPreset(std::string_view model) {
  if (model.find("://") != std::string_view::npos) return true;
  return model.find('_') != std::string_view::npos && !IsOwnModel(model) &&
         model != "resnet50_v1.5";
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
