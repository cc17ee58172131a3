#pragma once

#include <string>
#include <string_view>

namespace shardline::audit {

// Any bytes as HTML text, fit for an attribute too. A very long name loses its middle.
std::string HtmlText(std::string_view bytes);

// An <img> that holds `jpeg`.
std::string HtmlImage(std::string_view jpeg, std::string_view title);

}  // namespace shardline::audit
