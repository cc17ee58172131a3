#include "shardline/source/sorting/sorter.h"

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include <algorithm>

namespace shardline::source {
namespace {

void AppendAfter(std::string& last, std::string_view text, std::string& bytes) {
  const std::size_t shared = std::ranges::mismatch(last, text).in1 - last.begin();
  protozero::add_varint_to_buffer(&bytes, shared);
  protozero::add_varint_to_buffer(&bytes, text.size() - shared);
  bytes += text.substr(shared);
  last = text;
}

}  // namespace

void BlockBuilder::Add(std::string_view key, std::string_view value) {
  AppendAfter(key_, key, bytes_);
  AppendAfter(value_, value, bytes_);
}

std::string BlockBuilder::Take() { return std::exchange(*this, {}).bytes_; }

bool BlockCursor::Next() {
  if (position_ >= block_.size()) return false;
  for (std::string* text : {&key_, &value_}) {
    const char* next = block_.data() + position_;
    const char* const end = block_.data() + block_.size();
    const std::size_t shared = protozero::decode_varint(&next, end);
    const std::size_t added = protozero::decode_varint(&next, end);
    position_ = next - block_.data();
    text->erase(shared).append(block_, position_, added);
    position_ = std::min(position_ + added, block_.size());
  }
  return true;
}

void Sorter::Add(std::string_view key, std::string_view value) {
  if (buffer_.size() + key.size() + value.size() > run_bytes_) EndRun(true);
  slots_.push_back({static_cast<std::uint32_t>(buffer_.size()),
                    static_cast<std::uint32_t>(key.size()),
                    static_cast<std::uint32_t>(value.size())});
  buffer_.append(key).append(value);
}

void Sorter::EndRun(bool spill) {
  // The merge holds one block of each run.
  constexpr std::size_t kBlockBytes = 64 << 10;
  const auto key_of = [&](const Slot& slot) {
    return std::string_view(buffer_.data() + slot.offset, slot.key_size);
  };
  std::ranges::stable_sort(slots_, {}, key_of);
  Run& run = runs_.emplace_back();
  run.offset = scratch_.size();
  BlockBuilder block;
  for (const Slot& slot : slots_) {
    block.Add(key_of(slot), {buffer_.data() + slot.offset + slot.key_size, slot.value_size});
    if (!spill || (block.size() < kBlockBytes && &slot != &slots_.back())) continue;
    run.blocks.push_back(block.size());
    scratch_.Append(block.Take());
  }
  run.cursor = BlockCursor(block.Take());
  slots_.clear();
  buffer_.clear();
}

bool Sorter::Advance(Run& run) const {
  if (run.cursor.Next()) return true;
  if (run.blocks.empty()) return false;
  std::string bytes = scratch_.Read(run.offset, run.blocks.front());
  run.blocks.pop_front();
  run.offset += bytes.size();
  run.cursor = BlockCursor(std::move(bytes));
  return run.cursor.Next();
}

const BlockCursor* Sorter::Next() {
  const auto comes_later = [](const Run* a, const Run* b) {
    const int order = a->cursor.key().compare(b->cursor.key());
    return order != 0 ? order > 0 : a > b;
  };
  if (!std::exchange(merging_, true)) {
    EndRun(false);
    buffer_.shrink_to_fit();
    slots_.shrink_to_fit();
    for (Run& run : runs_) {
      if (Advance(run)) heap_.push_back(&run);
    }
    std::ranges::make_heap(heap_, comes_later);
  } else if (!heap_.empty() && Advance(*heap_.back())) {
    std::ranges::push_heap(heap_, comes_later);
  } else if (!heap_.empty()) {
    heap_.pop_back();
  }
  if (heap_.empty()) {
    scratch_.Clear();
    return nullptr;
  }
  std::ranges::pop_heap(heap_, comes_later);
  return &heap_.back()->cursor;
}

}  // namespace shardline::source
