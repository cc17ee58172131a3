#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace shardline::advise {

// What the spelling of a --model says about it.
bool IsOwnModel(std::string_view model);  // package.module:function
bool IsPreset(std::string_view model);    // hf://timm/resnet18.a1_in1k or resnet_18_imagenet

// If `model` can only be a typo of a built-in model or a Keras Application, the nearest of those.
std::optional<std::string> IntendedModel(std::string_view model);

}  // namespace shardline::advise
