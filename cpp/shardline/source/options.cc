#include "shardline/source/options.h"

#include <array>

#include "shardline/base/json.h"
#include "shardline/base/text.h"
#include "shardline/storage/path.h"

namespace shardline::source {
namespace {

struct TextOption {
  const char* key;
  std::string Options::* member;
  bool is_path = false;
};

constexpr std::array kTextOptions = {
    TextOption{"source", &Options::source, true},
    TextOption{"validation", &Options::validation, true},
    TextOption{"test", &Options::test, true},
    TextOption{"root", &Options::root, true},
    TextOption{"validation_root", &Options::validation_root, true},
    TextOption{"test_root", &Options::test_root, true},
    TextOption{"path_column", &Options::path_column},
    TextOption{"label_column", &Options::label_column},
    TextOption{"split_column", &Options::split_column},
    TextOption{"encoding", &Options::encoding},
    TextOption{"delimiter", &Options::delimiter},
    TextOption{"label_separator", &Options::label_separator},
    TextOption{"image_key", &Options::image_key},
    TextOption{"label_key", &Options::label_key},
    TextOption{"name_key", &Options::name_key},
    TextOption{"exclude", &Options::exclude, true},
    TextOption{"group_by", &Options::group_by},
    TextOption{"group_by_path", &Options::group_by_path},
};

}  // namespace

Json OptionsToJson(const Options& options) {
  Json json;
  for (const TextOption& option : kTextOptions) {
    json[option.key] = EscapeBytes(options.*option.member);
  }
  json["multi_label"] = options.multi_label;
  return json;
}

Options OptionsFromJson(const Json& json) {
  const auto given = [&](const char* key) { return json.contains(key) && !json[key].is_null(); };
  Options options;
  for (const TextOption& option : kTextOptions) {
    if (!given(option.key)) continue;
    const std::string text = UnescapeBytes(json[option.key].get<std::string>());
    options.*option.member = option.is_path && !text.empty() ? storage::Canonical(text) : text;
  }
  if (given("multi_label")) options.multi_label = json["multi_label"].get<bool>();
  return options;
}

}  // namespace shardline::source
