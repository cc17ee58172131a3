#include <algorithm>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/source/archives/relay.h"
#include "shardline/source/driver.h"
#include "shardline/source/listing/finisher.h"
#include "shardline/source/listing/join.h"
#include "shardline/source/source.h"

namespace shardline::source {
namespace {

const Kind& KindCalled(std::string_view name) {
  const auto kind = std::ranges::find(Kinds(), name, &Kind::plural);
  if (kind != Kinds().end()) return **kind;
  throw Error(ErrorKind::kData, "a part of the listing was made by another build of Shardline");
}

}  // namespace

void List(storage::Storage& storage, const Part& part, const std::function<void(Entry&&)>& emit) {
  const PartContents contents = DecodePart(part);
  Finisher finisher(storage, contents.options, contents.job);
  const auto finish = [&](Entry&& entry) {
    finisher.Apply(entry);
    emit(std::move(entry));
  };
  if (contents.kind == ArchiveRelay::kKind) {
    return ArchiveRelay::List(storage, contents.slice, finish);
  }
  if (contents.kind == Join::kKind) return Join::List(contents.slice, finish);
  const Kind& kind = KindCalled(contents.kind);
  kind.list(storage, contents.options, contents.slice, [&](Entry&& entry) {
    if (contents.rest_to_train) SendRestToTrain(kind, entry);
    if (!contents.prefix.empty()) NameAsLater(contents.prefix, entry);
    finish(std::move(entry));
  });
}

}  // namespace shardline::source
