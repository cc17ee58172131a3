#pragma once

// A TFRecord frame: length (8 bytes), its checksum (4), the payload, its checksum (4).
// Failures are kData and give the cause alone; callers add the file and offset.

#include <cstdint>
#include <string>
#include <string_view>

namespace shardline::record {

inline constexpr std::size_t kHeaderBytes = 12;
inline constexpr std::size_t kFramingBytes = 16;
inline constexpr std::uint64_t kMaxPayloadBytes = 512 << 20;

std::string Frame(std::string_view payload);

// The size of the whole frame that `bytes` starts with, from its checked header.
std::size_t FrameSize(std::string_view bytes);

// The checked payload of the frame that `bytes` starts with.
std::string_view Payload(std::string_view bytes);

// For one whole frame that has passed `Payload` already.
std::string_view UncheckedPayload(std::string_view frame);

// Whether `bytes` starts with a sound header.
bool StartsWithFrame(std::string_view bytes);

}  // namespace shardline::record
