#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "shardline/base/error.h"

namespace shardline::image {

// The version of a library that this machine lacks.
inline constexpr std::string_view kAbsent = "absent";

// A library found at run time, and never unloaded. Distributions link libheif and libtiff with GPL
// code, so we neither link nor bundle them.
class SharedLibrary {
 public:
  struct Description {
    std::string_view formats;  // What it reads, for messages.
    std::initializer_list<const char*> sonames;
    const char* variable;  // Names a file to load instead.
    std::string_view package;
  };

  // Throws kEnvironment, saying what to install.
  explicit SharedLibrary(const Description& description);

  template <typename Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(Symbol(name));
  }

 private:
  void* Symbol(const char* name) const;
  Error Missing(std::string_view cause) const;

  std::string formats_;
  std::string advice_;
  void* handle_ = nullptr;
};

// Declares a member that stands for the C function of the same name, in a struct whose first
// member is a SharedLibrary named `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define SHARDLINE_IMPORT(name) decltype(&::name) name = library.Find<decltype(::name)>(#name)

// What `version` returns, unless it throws for want of the library.
std::string VersionIfPresent(std::string (*version)());

}  // namespace shardline::image
