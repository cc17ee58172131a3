#pragma once

// sources/SHARD.jsonl: a line for each input of a shard, in record order.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "shardline/pack/committing/receipt.h"
#include "shardline/pack/plan.h"

namespace shardline::pack {

std::string SourcesLine(const source::Entry& entry, const std::optional<Rejection>& rejection,
                        std::string_view conversion, const Options& options);

// A line, read back.
struct InputLine {
  std::string name;
  std::uint64_t size = 0;
  std::string version;
  std::string origin;  // See source::OriginOf.
  bool rejected = false;
  std::string reason;  // For the rejection, or the conversion if there was one.
  std::optional<std::uint32_t> crc32c;
};

// The same for an input that has not changed.
std::uint64_t InputKey(std::string_view name, std::uint64_t size, std::string_view version,
                       std::string_view origin);

// Throws kData, naming `path`, for a malformed line.
void ReadSourcesLines(std::string_view text, std::string_view path,
                      const std::function<void(const InputLine&)>& visit);

}  // namespace shardline::pack
