#include "shardline/commands/models/scored_images.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "shardline/commands/commands.h"
#include "shardline/pack/pack.h"
#include "shardline/run/folder.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

std::string MakeTemporaryFolder() {
  std::string path = std::filesystem::temp_directory_path() / "shardline-XXXXXX";
  if (mkdtemp(path.data()) != nullptr) return path;
  throw Error(ErrorKind::kIo, "cannot make {}: {}. Set TMPDIR to a folder with room for the images",
              Printable(path), ErrnoText(errno));
}

}  // namespace

void ScoredImages::Declare(options::OptionList& list) {
  list.Heading("Reading a source");
  list.Borrow(options::ListOf(pack_),
              {"layout",        "ignore",       "exclude",      "relabel",         "root",
               "path_column",   "label_column", "split_column", "label_separator", "multi_label",
               "delimiter",     "encoding",     "unlabelled",   "negatives",       "uncertain",
               "merge_classes", "image_key",    "label_key",    "classes",         "max_rejected",
               "as_read",       "keep_columns", "range",        "bands",           "background"});
}

void ScoredImages::AddTo(Json& description, const Context& context, const std::string& model) {
  path() = storage::Canonical(path());
  description["source"] = description["dataset"] = EscapeBytes(path());
  if (HoldsDataset(context.storage, path())) return;

  const std::string card = run::ModelFolder{model}.Card();
  const std::optional<std::string> text = storage::ReadIfPresent(context.storage, card);
  if (!text) return;  // The job says that there is no model.
  if (pack_.rendering == image::Rendering()) {
    pack_.rendering = ReadJson(*text, Printable(card), [](const Json& json) {
      return pack::RenderingFromJson(json.value("rendering", Json::object()));
    });
  }
  if (const std::string by = UnescapeBytes(description.value("by", "")); !by.empty()) {
    pack_.source.keep_columns = by;
  }
  pack_.for_scoring = pack_.allow_untrained = true;
  pack_.resize = 0;
  pack_.dataset = MakeTemporaryFolder();
  try {
    pack::Pack(context.storage, pack_, context.progress);
  } catch (...) {
    std::filesystem::remove_all(pack_.dataset);
    throw;
  }
  description.update({{"dataset", EscapeBytes(pack_.dataset)}, {"temporary", true}});
}

}  // namespace shardline::commands
