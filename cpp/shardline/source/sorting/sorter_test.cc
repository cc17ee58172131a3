#include "shardline/source/sorting/sorter.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "shardline/base/hash.h"

namespace shardline::source {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

bool SortsStably(Pairs pairs, std::size_t run_bytes) {
  Sorter sorter(run_bytes);
  for (const auto& [key, value] : pairs) sorter.Add(key, value);
  Pairs sorted;
  while (const BlockCursor* pair = sorter.Next()) sorted.emplace_back(pair->key(), pair->value());
  std::ranges::stable_sort(pairs, {}, &Pairs::value_type::first);
  return sorted == pairs && sorter.Next() == nullptr;
}

RC_GTEST_PROP(Sorting, AnyRunSizeGivesAStableSort, ()) {
  const auto key = rc::gen::resize(
      4, rc::gen::container<std::string>(rc::gen::elementOf(std::string("a\0\xff", 3))));
  const auto pairs = *rc::gen::container<Pairs>(rc::gen::pair(key, rc::gen::string<std::string>()));
  RC_ASSERT(SortsStably(pairs, *rc::gen::inRange(0, 2000)));
}

TEST(Sorting, ARunMayHaveManyBlocks) {
  Pairs pairs;
  for (int i = 0; i < 5000; ++i) {
    pairs.emplace_back(std::to_string(Hash({}, i) % 1000),
                       std::to_string(i) + std::string(200, 'x'));
  }
  EXPECT_TRUE(SortsStably(pairs, 300'000));
}

}  // namespace
}  // namespace shardline::source
