#pragma once

// An option is declared once, by binding its name to a typed field. Its flag, its key in a TOML
// file, its Python argument, its help and its place in a job description all follow from that.

#include <concepts>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/json/json.h"
#include "shardline/options/values.h"

namespace shardline::options {

struct Option {
  std::string key;  // batch_size, for the flag --batch-size.
  std::string help;
  std::string heading;
  std::string placeholder;  // For its value in the help. A switch has none.
  std::string python_type;  // Empty if only the program has it.
  char letter = 0;          // For a short flag.
  bool positional = false;
  bool required = false;
  bool repeats = false;
  bool takes_commas = false;  // Though it repeats, a comma is part of one value, as in a path.

  std::string stored_key;
  std::optional<Json> former;
  std::function<void(const std::string&)> read;
  std::function<Json()> write;
  std::vector<std::string> given;  // What was read, as text.

  // --batch-size, or for a positional, DATASET.
  std::string Name() const;

  // For a new option that fingerprints or checkpoints compare: the value that was in force before
  // it existed. At that value it is not written, so earlier work keeps its fingerprint.
  Option& Formerly(Json value);
  Option& StoredAs(std::string name, std::function<Json()> value);
  Option& StoredAs(std::function<Json()> value) { return StoredAs(key, std::move(value)); }
  Option& NullIfEmpty();
  Option& Positional(std::string name);
  Option& Required();
};

template <typename Field>
concept List = std::same_as<Field, std::vector<typename Field::value_type>>;

// The fields must outlive the list. Where two declare one key, both are read from it.
class OptionList {
 public:
  // For the options that are added next.
  void Heading(std::string heading) { heading_ = std::move(heading); }

  Option& Add(std::string_view key, bool& field, std::string_view help) {
    return Add(key, field, Switch(), help);
  }

  // `Field` is `T`, a number that `T` converts to, or an optional or vector of those.
  template <typename Field, typename T>
  Option& Add(std::string_view key, Field& field, const ValueType<T>& type, std::string_view help) {
    const auto read = [&field, parse = type.parse](const std::string& text) {
      if constexpr (List<Field>) {
        field.push_back(parse(text));
      } else {
        field = parse(text);
      }
    };
    return Insert({.key = std::string(key),
                   .help = std::string(help),
                   .placeholder = type.placeholder,
                   .python_type = type.python_type,
                   .repeats = List<Field>,
                   .read = read,
                   .write = [&field] { return Stored(field); }});
  }

  // An option of another list, which stays bound to the same field.
  Option& Borrow(const Option& option) { return Insert(option); }
  void Borrow(OptionList other, std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) Insert(other.At(key));
  }

  // `arguments` is one flat object. A value is typed, or text as on the command line; null is the
  // same as absent. Throws kUsage, naming the flag; `command` names what has no such option.
  void Read(const Json& arguments, std::string_view command);

  // Each option's value, in the order of declaration. ToJson leaves out those that are as
  // Option::Formerly says.
  Json ToJson() const;
  Json EveryValue() const;

  const std::deque<Option>& all() const { return options_; }
  const Option* Find(std::string_view key) const;
  Option& At(std::string_view key);
  bool Given(std::string_view key) const;
  std::vector<std::string> Flags() const;

 private:
  Option& Insert(Option option);

  static Json Stored(const std::string& text) { return EscapeBytes(text); }
  static Json Stored(const std::vector<std::string>& texts) { return NamesToJson(texts); }
  template <typename T>
  static Json Stored(const std::optional<T>& value) {
    return value ? Stored(*value) : Json();
  }
  template <typename T>
  static Json Stored(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) return value;
    return {};  // Other types say how they are stored, with Option::StoredAs.
  }

  std::deque<Option> options_;
  std::string heading_;
};

// The options that `fields` declares, bound to it.
template <typename Fields>
OptionList ListOf(Fields& fields) {
  OptionList list;
  if constexpr (requires { fields.Declare(list); }) {
    fields.Declare(list);
  } else {
    Declare(list, fields);
  }
  return list;
}

// --batch-size for batch_size, and back.
std::string FlagOf(std::string_view key);
std::string KeyOf(std::string_view flag);

}  // namespace shardline::options
