#include "shardline/run/options.h"

#include <cmath>

#include "shardline/base/json/json.h"

namespace shardline::run {
namespace {

template <typename Options>
Json WithoutDefaults(Json values, Options defaults) {
  const options::OptionList list = options::ListOf(defaults);
  for (const options::Option& option : list.all()) {
    if (values[option.stored_key] == option.write()) values.erase(option.stored_key);
  }
  return values;
}

}  // namespace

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

double ParseSubset(const std::string& text) {
  if (const double share = options::ParseShare(text).value_or(0); share > 0) return share;
  throw options::BadValue("a share above 0, such as 1% or 0.01");
}

std::uint64_t ParseImageLimit(const std::string& text) {
  if (text == "all") return 0;
  if (const std::uint64_t count = ParseUnsigned(text).value_or(0); count > 0) return count;
  throw options::BadValue("a number of images, or all");
}

Json GivenArguments(TrainOptions options) {
  Json given = WithoutDefaults(options::ListOf(options).EveryValue(), TrainOptions());
  if (given.erase("flip") > 0) given["no_flip"] = true;
  return given;
}

TrainOptions OptionsFromArguments(const Json& arguments) {
  TrainOptions fields;
  options::ListOf(fields).Read(arguments, "train");
  return fields;
}

Runtime RuntimeFromStoredValues(const Json& values) {
  Json arguments = WithoutDefaults(values, Runtime());
  if (arguments["score_train"] == 0) arguments["score_train"] = "all";
  if (Json& limit = arguments["time_limit"]; limit.is_number()) {
    limit = fmt::format("{:f}s", limit.get<double>());
  }
  Runtime fields;
  options::ListOf(fields).Read(arguments, "train");
  return fields;
}

}  // namespace shardline::run
