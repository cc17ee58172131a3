// Lets the Python tests use a Storage: one JSON command a line in, one JSON answer a line out.
// Content travels in files. Usage: storage_driver [MAX_READS_PER_SECOND]

#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/open.h"

namespace shardline::storage {
namespace {

std::string PathIn(const Json& command, const char* key = "path") {
  return UnescapeBytes(command.value(key, ""));
}

Json Describe(const ObjectInfo& object) {
  return {{"path", object.path}, {"size", object.size}, {"version", object.version}};
}

Json Describe(const Error& error) {
  static const std::vector<std::string> kinds = {
      "usage",      "data",      "not_found", "already_exists", "changed",
      "permission", "transient", "io",        "environment",    "cancelled"};
  return {{"error", kinds.at(static_cast<std::size_t>(error.kind()))}, {"message", error.what()}};
}

class Driver {
 public:
  explicit Driver(const OpenOptions& options) : storage_(Open(options)) {}

  Json Run(const Json& command) {
    const std::string verb = command.at("verb");
    if (verb == "list") return List(command);
    if (verb == "write") return Write(command);
    if (verb == "stat") {
      const auto object = storage_->Stat(PathIn(command));
      return object ? Describe(*object) : Json();
    }
    if (verb == "finish_reads") return FinishReads(command);
    if (verb == "start_reads") StartReads(command);
    if (verb == "read_blocks") ReadBlocks(command);
    if (verb == "delete") storage_->Delete(PathIn(command));
    if (verb == "reopen") storage_ = Open();
    return {};
  }

 private:
  Json List(const Json& command) {
    Json objects = Json::array();
    ForEachObject(*storage_,
                  {.prefix = PathIn(command), .page_size = command.value("page_size", 1000U)},
                  [&](const ObjectInfo& object) { objects.push_back(Describe(object)); });
    return objects;
  }

  Json Write(const Json& command) {
    std::ostringstream content;
    content << std::ifstream(PathIn(command, "file"), std::ios::binary).rdbuf();
    return Describe(WriteObject(*storage_, PathIn(command), content.view()));
  }

  void StartReads(const Json& command) {
    for (const Json& read : command.at("reads")) {
      ReadRequest request{PathIn(read), read.value("version", ""), read.value("offset", 0UL)};
      if (read.contains("length")) request.length = read.at("length").get<std::uint64_t>();
      reads_.push_back(storage_->Read(request));
    }
  }

  Json FinishReads(const Json& command) {
    std::ofstream file(PathIn(command, "file"), std::ios::binary);
    Json sizes = Json::array();
    for (std::future<std::string>& read : std::exchange(reads_, {})) {
      const std::string bytes = read.get();
      file << bytes;
      sizes.push_back(bytes.size());
    }
    return sizes;
  }

  void ReadBlocks(const Json& command) {
    std::ofstream file(PathIn(command, "file"), std::ios::binary);
    BlockReader reader(*storage_, storage_->Stat(PathIn(command)).value());
    for (std::string block; !(block = reader.Next()).empty();) file << block;
  }

  std::unique_ptr<Storage> storage_;
  std::vector<std::future<std::string>> reads_;
};

void Serve(const OpenOptions& options) {
  Driver driver(options);
  for (std::string line; std::getline(std::cin, line);) {
    Json answer;
    try {
      answer["result"] = driver.Run(ParseJson(line, "the command"));
    } catch (const Error& error) {
      answer = Describe(error);
    }
    std::cout << CompactJson(answer) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace shardline::storage

int main(int argc, char** argv) {
  shardline::storage::Serve({.max_reads_per_second = argc > 1 ? std::stod(argv[1]) : 0});
}
