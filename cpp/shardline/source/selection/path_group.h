#pragma once

#include <memory>
#include <string>

namespace shardline::source {

// Finds an image's group in its name, by a Perl-style regular expression. For one thread.
class PathGroup {
 public:
  // Throws kUsage if the pattern is malformed.
  explicit PathGroup(const std::string& pattern);
  ~PathGroup();

  // Throws as the constructor does.
  static void Check(const std::string& pattern) { static_cast<void>(PathGroup(pattern)); }

  // What the pattern captures, or else what it matches. Empty if it does not match.
  std::string Of(const std::string& name);

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace shardline::source
