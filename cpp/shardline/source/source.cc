#include "shardline/source/source.h"

#include "shardline/base/json.h"
#include "shardline/base/text.h"
#include "shardline/source/folder_layout.h"
#include "shardline/source/folders.h"

namespace shardline::source {

Layout Survey(storage::Storage& storage, const Options& options, const std::string& dataset,
              int ways) {
  FolderSource source{.root = storage::AsFolder(storage::Canonical(options.source))};
  if (!dataset.empty()) source.excluded = {storage::AsFolder(storage::Canonical(dataset))};
  Layout layout;
  layout.description = ReadFolderLayout(storage, source, layout.notes);
  for (const NameRange& range : DivideFolder(storage, source.root, ways)) {
    layout.parts.push_back(
        CompactJson({{"names", NamesToJson({source.root, range.start, range.end})},
                     {"split_folders", source.split_folders},
                     {"unlabelled", NamesToJson(source.unlabelled)},
                     {"excluded", NamesToJson(source.excluded)}}));
  }
  return layout;
}

void List(storage::Storage& storage, const Part& part, const std::function<void(Entry&&)>& emit) {
  const Json json = ParseJson(part, "a part of the listing");
  const std::vector<std::string> names = NamesFromJson(json.at("names"));
  FolderReader reader(storage,
                      {names[0], json.at("split_folders").get<bool>(), std::nullopt,
                       NamesFromJson(json.at("unlabelled")), NamesFromJson(json.at("excluded"))},
                      NameRange{names[1], names[2]});
  while (std::optional<Entry> entry = reader.Next()) emit(std::move(*entry));
}

}  // namespace shardline::source
