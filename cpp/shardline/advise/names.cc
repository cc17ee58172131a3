#include "shardline/advise/names.h"

#include <algorithm>
#include <array>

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

bool IsDinov2(std::string_view model) { return model == "dinov2-small" || model == "dinov2-base"; }

ModelKind KindOfModel(std::string_view model) {
  if (model == "small" || model == "resnet50_v1.5" || IsDinov2(model)) return ModelKind::kBuiltIn;
  const auto count = [&](char c) { return std::ranges::count(model, c); };
  if (count('/') > 0) return ModelKind::kPreset;
  if (count(':') == 1 && !model.starts_with(':')) return ModelKind::kFunction;
  return count('_') > 0 ? ModelKind::kPreset : ModelKind::kApplication;
}

std::string_view NameOf(ModelKind kind) {
  constexpr std::array kNames = {"built_in", "function", "preset", "application"};
  return kNames.at(static_cast<std::size_t>(kind));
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
