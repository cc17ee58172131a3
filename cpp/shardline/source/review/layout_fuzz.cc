#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/review/doubts.h"
#include "shardline/source/review/layouts.h"
#include "shardline/source/text/pattern.h"

namespace shardline::source {
namespace {

// The first line is a pattern and the rest are paths. What is suggested for those must match some.
void Examine(std::string_view text) {
  std::vector<std::string_view> lines = SplitText(text, '\n');
  Sample sample;
  for (std::size_t i = 1; i < lines.size(); ++i) {
    sample.Add({.name = std::string(lines[i]),
                .labels = {std::string(lines[i].substr(0, lines[i].find('/')))}});
  }
  DoubtFolders(sample.images(), text.size() % 2);
  DoubtWrapper(sample.images(), text.size() % 2, ClassesOf(sample.images()));
  for (const Suggestion& suggestion : LikelyLayouts(sample)) {
    const Pattern pattern(suggestion.options.at("layout"));
    const auto matches = [&](std::string_view path) { return pattern.Match(path).has_value(); };
    if (std::ranges::none_of(lines, matches)) std::abort();
  }
  try {
    const Pattern pattern(lines[0]);
    for (const std::string_view path : lines) {
      const std::optional<Placement> place = pattern.Match(path);
      if (place && place->label.empty() == pattern.has_class()) std::abort();
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUsage) throw;
  }
}

}  // namespace
}  // namespace shardline::source

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shardline::source::Examine({reinterpret_cast<const char*>(data), size});
  return 0;
}
