#pragma once

#include <cstdint>
#include <optional>

#include "shardline/source/labels/parsing/cells.h"
#include "shardline/source/labels/parsing/columns.h"
#include "shardline/source/options.h"
#include "shardline/source/text/lines.h"

namespace shardline::source {

struct TableShape {
  char delimiter = ',';
  std::uint64_t first_line = 1;  // Above it are only titles and the header.
  Cells header = {};
  // Nothing for rows like Vertex AI's: [SPLIT,]PATH[,LABEL...], in any mix.
  std::optional<Columns> columns = {};
};

// Tells a table's delimiter, header and columns from its first lines.
TableShape FindTableShape(LineReader& lines, const Options& options);

// Whether a row without a header starts with its split.
bool StartsWithSplit(const Cells& cells);

}  // namespace shardline::source
