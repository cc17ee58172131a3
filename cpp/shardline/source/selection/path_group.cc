#include "shardline/source/selection/path_group.h"

#include "shardline/base/text/text.h"
#include "shardline/source/text/regex.h"

namespace shardline::source {

struct PathGroup::Compiled : Regex {
  using Regex::Regex;
};

PathGroup::PathGroup(const std::string& pattern)
    : compiled_(std::make_unique<Compiled>(ComposeAccents(pattern), Regex::Text::kUnicode,
                                           "--group-by-path")) {}

PathGroup::~PathGroup() = default;

std::string PathGroup::Of(const std::string& name) {
  const std::string text = ComposeAccents(name);
  const std::vector<std::string_view> spans = compiled_->Search(text);
  std::string group;
  for (std::size_t i = spans.size() > 1 ? 1 : 0; i < spans.size(); ++i) {
    if (!spans[i].empty()) group.append(group.empty() ? "" : "/").append(spans[i]);
  }
  return group;
}

}  // namespace shardline::source
