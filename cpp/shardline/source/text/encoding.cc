#include "shardline/source/text/encoding.h"

#include <array>
#include <cerrno>
#include <cstdint>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"

namespace shardline::source {

std::string IconvName(const std::string& encoding) {
  const std::string name = AsciiLower(encoding);
  if (name == "utf-8-sig" || name == "utf_8") return "UTF-8";
  if (name == "latin-1" || name == "latin_1") return "LATIN1";
  if (name == "mac_roman" || name == "macroman") return "MACINTOSH";
  return encoding;
}

Transcoder::Transcoder(const std::string& from, const std::string& to)
    : handle_(iconv_open(IconvName(to).c_str(), IconvName(from).c_str())) {
  if (reinterpret_cast<std::intptr_t>(handle_) == -1) {
    throw Error(ErrorKind::kUsage, "--encoding {} is unknown; `iconv --list` has the names",
                Printable(from == "UTF-8" ? to : from));
  }
}

Transcoder::~Transcoder() { iconv_close(handle_); }

bool Transcoder::Convert(std::string_view bytes, std::string& out) {
  pending_ += bytes;
  char* in = pending_.data();
  std::size_t in_left = pending_.size();
  int failure = E2BIG;
  while (failure == E2BIG) {
    std::size_t room = in_left + 16;
    out.resize(out.size() + room);
    char* next = out.data() + out.size() - room;
    failure = iconv(handle_, &in, &in_left, &next, &room) == std::size_t(-1) ? errno : 0;
    out.resize(out.size() - room);
  }
  pending_.erase(0, failure == EILSEQ ? pending_.size() : pending_.size() - in_left);
  return failure != EILSEQ;
}

void Transcoder::Finish(std::string& out) {
  std::array<char, 16> held = {};
  char* next = held.data();
  std::size_t room = held.size();
  iconv(handle_, nullptr, nullptr, &next, &room);
  out.append(held.data(), next);
}

std::string EncodingByMark(std::string_view start) {
  using std::string_view_literals::operator""sv;
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (start.starts_with("\xff\xfe")) return "UTF-16LE";
  if (start.starts_with("\xfe\xff")) return "UTF-16BE";
  return start.starts_with("\uFEFF") ? "UTF-8" : "";
}

}  // namespace shardline::source
