#include "shardline/record/framing.h"

#include "shardline/testing/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace shardline;
  return FuzzParser(data, size, [](std::string_view bytes) {
    FuzzCheck(record::Payload(record::Frame(bytes)) == bytes);
    if (bytes.size() > 1 && bytes.front() == 'H') {
      // A sound header, which the fuzzer could not guess, in front of any other bytes.
      const std::string header =
          record::Frame(std::string(static_cast<unsigned char>(bytes[1]), 0));
      record::Payload(header.substr(0, record::kHeaderBytes).append(bytes.substr(2)));
    } else {
      FuzzCheck(bytes.starts_with(record::Frame(record::Payload(bytes))));
    }
  });
}
