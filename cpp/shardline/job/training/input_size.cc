#include "shardline/job/training/input_size.h"

#include <cmath>

#include "shardline/base/json/json.h"

namespace shardline::job {

int InputSize::EquivalentSide() const {
  return static_cast<int>(std::lround(std::sqrt(height * width)));
}

std::string InputSize::ToText() const {
  return height == width ? std::to_string(height) : fmt::format("{}x{}", height, width);
}

Json InputSize::ToJson() const {
  return height == width ? Json(height) : Json::array({height, width});
}

InputSize InputSize::FromJson(const Json& json) {
  if (json.is_array()) return {json.at(0).get<int>(), json.at(1).get<int>()};
  return {json.get<int>()};
}

std::optional<std::pair<std::string, std::string>> SplitSides(std::string_view text) {
  for (const std::string_view between : {"x", "X", "×", ","}) {
    const std::size_t at = text.find(between);
    if (at == std::string_view::npos || text.starts_with("0x")) continue;
    return {{std::string(text.substr(0, at)), std::string(text.substr(at + between.size()))}};
  }
  return std::nullopt;
}

options::ValueType<InputSize> InputSizeValue(int least_side) {
  constexpr int kLongestSide = 4096;
  return {"N|HxW", "int | str | tuple[int, int]", [=](const std::string& text) {
            const auto side = [&](const std::string& part) {
              return static_cast<int>(options::WholeNumber(least_side, kLongestSide).parse(part));
            };
            try {
              const auto pair = SplitSides(text);
              return pair ? InputSize{side(pair->first), side(pair->second)}
                          : InputSize{side(text)};
            } catch (const options::BadValue& wrong) {
              throw options::BadValue(fmt::format("{}, or two as in 224x160", wrong.what()));
            }
          }};
}

}  // namespace shardline::job
