#include "shardline/options/option_list.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "shardline/base/text/spelling.h"

namespace shardline::options {
namespace {

// As it would be typed: a list becomes a,b and a table a=1,b=2.
std::string AsTyped(const Json& value) {
  if (value.is_string()) return NameFromJson(value);
  if (!value.is_structured()) return CompactJson(value);
  std::string text;
  for (const auto& item : value.items()) {
    if (!text.empty()) text += ',';
    if (value.is_object()) text += UnescapeBytes(item.key()) + '=';
    text += AsTyped(item.value());
  }
  return text;
}

std::vector<std::string> TextsFor(const Option& option, const Json& value) {
  std::vector<std::string> texts;
  if (option.repeats && !option.positional && !option.takes_commas) {
    const std::string joined = AsTyped(value);
    for (const std::string_view part : SplitText(joined, ',')) {
      if (!part.empty()) texts.emplace_back(part);
    }
    return texts;
  }
  for (const Json& item : option.repeats&& value.is_array() ? value : Json::array({value})) {
    if (option.positional && (item.is_structured() || item.is_boolean())) {
      throw Error(ErrorKind::kUsage, "{} must be a path, not a {}", option.Name(),
                  item.is_array() ? "list" : (item.is_object() ? "mapping" : "boolean"));
    }
    texts.push_back(AsTyped(item));
  }
  return texts;
}

}  // namespace

std::string FlagOf(std::string_view key) {
  std::string flag = fmt::format("--{}", key);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string KeyOf(std::string_view flag) {
  std::string key(flag.starts_with("--") ? flag.substr(2) : flag);
  std::ranges::replace(key, '-', '_');
  return key;
}

std::string Option::Name() const { return positional ? placeholder : FlagOf(key); }

Option& Option::Formerly(Json value) {
  former.emplace(std::move(value));
  return *this;
}

Option& Option::StoredAs(std::string name, std::function<Json()> value) {
  stored_key = std::move(name);
  write = std::move(value);
  return *this;
}

Option& Option::NullIfEmpty() {
  return StoredAs([text = write] { return text() == Json("") ? Json() : text(); });
}

Option& Option::Positional(std::string name) {
  placeholder = std::move(name);
  positional = true;
  return *this;
}

Option& Option::Required() {
  required = true;
  return *this;
}

Option& OptionList::Insert(Option option) {
  if (Find(option.key) != nullptr) {
    Option& first = At(option.key);
    first.read = [one = first.read, other = option.read](const std::string& text) {
      one(text);
      other(text);
    };
    return first;
  }
  option.heading = heading_;
  option.stored_key = option.key;
  return options_.emplace_back(std::move(option));
}

void OptionList::Read(const Json& arguments, std::string_view command) {
  for (const auto& item : arguments.items()) {
    if (item.value().is_null()) continue;
    if (Find(item.key()) == nullptr) {
      std::vector<std::string> keys;
      std::ranges::transform(options_, std::back_inserter(keys), &Option::key);
      throw Error(ErrorKind::kUsage, "{} has no option '{}'{}", command, Printable(item.key()),
                  DidYouMean(keys, item.key()));
    }
    Option& option = At(item.key());
    option.given = TextsFor(option, item.value());
    for (const std::string& text : option.given) {
      try {
        option.read(text);
      } catch (const BadValue& wrong) {
        throw Error(ErrorKind::kUsage, "{} {}: expected {}", option.Name(), Printable(text),
                    wrong.what());
      }
    }
  }
  for (const Option& option : options_) {
    if (!option.required) continue;
    if (option.given.empty()) throw Error(ErrorKind::kUsage, "{} needs {}", command, option.Name());
    if (option.positional && std::ranges::count(option.given, "") > 0) {
      throw Error(ErrorKind::kUsage, "{} is empty. Is a shell variable unset?", option.Name());
    }
  }
}

Json OptionList::ToJson() const {
  Json json = EveryValue();
  for (const Option& option : options_) {
    if (option.former && json[option.stored_key] == *option.former) json.erase(option.stored_key);
  }
  return json;
}

Json OptionList::EveryValue() const {
  Json json = Json::object();
  for (const Option& option : options_) json[option.stored_key] = option.write();
  return json;
}

const Option* OptionList::Find(std::string_view key) const {
  const auto found = std::ranges::find(options_, key, &Option::key);
  return found == options_.end() ? nullptr : &*found;
}

Option& OptionList::At(std::string_view key) {
  return options_.at(std::ranges::find(options_, key, &Option::key) - options_.begin());
}

bool OptionList::Given(std::string_view key) const {
  const Option* option = Find(key);
  return option != nullptr && !option->given.empty();
}

std::vector<std::string> OptionList::Flags() const {
  std::vector<std::string> flags;
  for (const Option& option : options_) {
    if (!option.positional) flags.push_back(option.Name());
  }
  return flags;
}

}  // namespace shardline::options
