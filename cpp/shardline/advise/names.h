#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shardline::advise {

enum class ModelKind : std::uint8_t {
  kBuiltIn,
  kFunction,     // package.module:function
  kPreset,       // hf://timm/resnet18.a1_in1k, resnet_18_imagenet, or the path of a folder
  kApplication,  // Keras's, such as ResNet50.
};

// Our own, and not KerasHub's preset.
bool IsDinov2(std::string_view model);

// What the spelling of a --model says it is. Python goes by this too.
ModelKind KindOfModel(std::string_view model);
std::string_view NameOf(ModelKind kind);

// If `model` can only be a typo of a built-in model or a Keras Application, the nearest of those.
std::optional<std::string> IntendedModel(std::string_view model);

}  // namespace shardline::advise
