#include "shardline/audit/report/html.h"

#include <fmt/core.h>

#include <algorithm>

#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_pool.h"

namespace shardline::audit {
namespace {

std::string Shortened(std::string text) {
  constexpr std::size_t kKeptAtEachEnd = 120;
  if (text.size() <= 2 * kKeptAtEachEnd + 15) return text;
  const auto character_at = [&](std::size_t at) {
    while ((text[at] & 0xc0) == 0x80) --at;
    return at;
  };
  const std::size_t from = character_at(kKeptAtEachEnd);
  return text.replace(from, character_at(text.size() - kKeptAtEachEnd) - from, "…");
}

}  // namespace

std::string HtmlText(std::string_view bytes) { return HtmlEscaped(Shortened(Printable(bytes))); }

std::string HtmlEscaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      html += c;
    } else {
      html += fmt::format("&#{};", int{c});
    }
  }
  return html;
}

std::string HtmlImage(std::string_view jpeg, std::string_view title) {
  return fmt::format(R"(<img alt="" title="{}" src="data:image/jpeg;base64,{}">)", HtmlText(title),
                     EncodeBase64(jpeg));
}

std::vector<std::string> AsManyAsFit(std::size_t count, std::size_t bytes,
                                     const std::function<std::string(std::size_t)>& make) {
  constexpr int kAtOnce = 16;
  std::vector<std::string> items;
  std::size_t used = 0;
  while (items.size() < count) {
    std::vector<std::string> batch(std::min<std::size_t>(4 * kAtOnce, count - items.size()));
    ParallelFor(batch.size(), kAtOnce, [&](std::size_t i) { batch[i] = make(items.size() + i); });
    for (std::string& item : batch) {
      if (used > bytes) return items;
      used += item.size();
      items.push_back(std::move(item));
    }
  }
  return items;
}

}  // namespace shardline::audit
