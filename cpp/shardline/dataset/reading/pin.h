#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>

namespace shardline::dataset {

// manifest.json as a dataset was opened with it, and the version in which it was last seen.
// Thread-safe without a mutex, which a forked child could find locked for ever.
class Pin {
 public:
  // `version` is empty if it is not known.
  Pin(std::string text, std::string version) : text_(std::move(text)) { Renew(std::move(version)); }
  ~Pin() { delete latest_.load(); }
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;

  const std::string& text() const { return text_; }
  const std::string& version() const { return latest_.load()->name; }

  // For when the same text has another version, as in a copy of the dataset.
  void Renew(std::string version) {
    auto* const latest = new Version{std::move(version)};
    latest->earlier.reset(latest_.exchange(latest));
  }

 private:
  struct Version {
    const std::string name;
    std::unique_ptr<Version> earlier = {};  // Another thread may still be reading it.
  };

  const std::string text_;
  std::atomic<Version*> latest_ = nullptr;
};

}  // namespace shardline::dataset
