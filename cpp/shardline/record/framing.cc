#include "shardline/record/framing.h"

#include <cstring>

#include "shardline/base/error.h"
#include "shardline/record/numbers.h"

namespace shardline::record {
namespace {

template <typename Number>
Number NumberAt(std::string_view bytes, std::size_t offset) {
  Number value = 0;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

void RequireBytes(std::string_view bytes, std::size_t count) {
  if (bytes.size() < count) throw Error(ErrorKind::kData, "the record is cut short");
}

bool LengthIsSound(std::string_view header) {
  return NumberAt<std::uint32_t>(header, 8) == MaskedCrc(header.substr(0, 8));
}

}  // namespace

std::string Frame(std::string_view payload) {
  std::string frame;
  frame.reserve(payload.size() + kFramingBytes);
  AppendNumber<std::uint64_t>(frame, payload.size());
  AppendNumber(frame, MaskedCrc(frame));
  frame += payload;
  AppendNumber(frame, MaskedCrc(payload));
  return frame;
}

std::size_t FrameSize(std::string_view bytes) {
  RequireBytes(bytes, kHeaderBytes);
  if (!LengthIsSound(bytes)) {
    throw Error(ErrorKind::kData, "the record's length fails its checksum");
  }
  const auto length = NumberAt<std::uint64_t>(bytes, 0);
  if (length > kMaxPayloadBytes) {
    throw Error(ErrorKind::kData, "the record has {} bytes, over the limit of 512 MB", length);
  }
  return length + kFramingBytes;
}

std::string_view Payload(std::string_view bytes) {
  const std::size_t size = FrameSize(bytes);
  RequireBytes(bytes, size);
  const std::string_view payload = bytes.substr(kHeaderBytes, size - kFramingBytes);
  if (NumberAt<std::uint32_t>(bytes, size - 4) != MaskedCrc(payload)) {
    throw Error(ErrorKind::kData, "the record's data fails its checksum");
  }
  return payload;
}

std::string_view UncheckedPayload(std::string_view frame) {
  return frame.substr(kHeaderBytes, frame.size() - kFramingBytes);
}

bool StartsWithFrame(std::string_view bytes) {
  return bytes.size() >= kHeaderBytes && LengthIsSound(bytes) &&
         NumberAt<std::uint64_t>(bytes, 0) <= kMaxPayloadBytes;
}

}  // namespace shardline::record
