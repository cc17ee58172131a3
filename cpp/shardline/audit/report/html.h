#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace shardline::audit {

// Any bytes as HTML text, fit for an attribute too. A very long name loses its middle.
std::string HtmlText(std::string_view bytes);

// The same for UTF-8 that must stay whole.
std::string HtmlEscaped(std::string_view text);

// An <img> that holds `jpeg`.
std::string HtmlImage(std::string_view jpeg, std::string_view title);

// As many of `count` items as fit in `bytes`. They are made side by side, as each waits on reads.
std::vector<std::string> AsManyAsFit(std::size_t count, std::size_t bytes,
                                     const std::function<std::string(std::size_t)>& make);

}  // namespace shardline::audit
