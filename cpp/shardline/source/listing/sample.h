#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "shardline/source/entry.h"

namespace shardline::source {

// An even sample of a listing's images: those whose names have the least hashes. So samples of its
// parts merge, in any order, to the sample of the whole.
class Sample {
 public:
  struct Image {
    std::string name;
    std::vector<std::string> labels;

    auto Fields() { return std::tie(name, labels); }
    auto operator<=>(const Image&) const = default;
  };

  // A file that is no image, but may hold images or labels.
  struct File {
    std::size_t depth;
    std::string name;
    std::string path;

    auto Fields() { return std::tie(depth, name, path); }
    auto operator<=>(const File&) const = default;
  };

  // An image counts whether or not it has a label.
  void Add(const Entry& entry);
  void Merge(const Sample& other);

  std::vector<Image> images() const;
  bool is_whole() const { return images_.size() < kSize; }

  // A few of each, those nearest the top first.
  const std::set<File>& archives() const { return archives_; }
  const std::set<File>& label_files() const { return label_files_; }

  auto Fields() { return std::tie(images_, archives_, label_files_); }
  bool operator==(const Sample&) const = default;

 private:
  static constexpr std::size_t kSize = 2000;

  void Add(const std::string& name, const std::vector<std::string>& labels);

  std::map<std::uint64_t, Image> images_;
  std::set<File> archives_;
  std::set<File> label_files_;
};

}  // namespace shardline::source
