#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "shardline/advise/names.h"
#include "shardline/base/text/spelling.h"
#include "shardline/commands/commands.h"
#include "shardline/commands/config.h"
#include "shardline/commands/suggestions.h"
#include "shardline/run/acceptance.h"
#include "shardline/run/plan.h"
#include "shardline/source/entry.h"

namespace shardline::bindings {
namespace {

const commands::CommandInfo& CommandNamed(const std::string& name) {
  if (const commands::CommandInfo* command = commands::FindCommand(name)) return *command;
  throw Error(ErrorKind::kUsage, "there is no command '{}'", Printable(name));
}

std::string ArgumentsWithConfig(const std::string& name, const std::string& arguments) {
  return WithStorage({}, [&](storage::Storage& storage) {
    return CompactJson(
        commands::WithConfig(storage, CommandNamed(name), ParseJson(arguments, "the arguments")));
  });
}

template <typename Work>
std::string OutcomeOf(bool show_progress, Work work) {
  return WithProgress({}, show_progress, [&](storage::Storage& storage, Progress& progress) {
    const commands::Outcome outcome = work(storage, progress);
    return CompactJson({{"json", outcome.json},
                        {"failure", outcome.failure},
                        {"job", outcome.job.value_or(Json())},
                        {"text", EscapeBytes(outcome.text)}});
  });
}

std::string RunCommand(const std::string& name, const std::string& arguments, bool show_progress) {
  return OutcomeOf(show_progress, [&](storage::Storage& storage, Progress& progress) {
    return commands::Run(CommandNamed(name), ParseJson(arguments, "the arguments"), storage,
                         progress);
  });
}

using Pairs = nb::ndarray<const std::uint32_t, nb::shape<-1, 2>, nb::c_contig, nb::device::cpu>;

std::string FinishDeepAudit(const dataset::Dataset& dataset, const std::string& request,
                            const std::string& leads, const Pairs& candidates, bool show_progress) {
  const std::span pairs(reinterpret_cast<const audit::Pair*>(candidates.data()),
                        candidates.shape(0));
  return OutcomeOf(show_progress, [&](storage::Storage& storage, Progress& progress) {
    return commands::FinishDeepAudit({storage, progress, true}, dataset,
                                     ParseJson(request, "the request"),
                                     ParseJson(leads, "the leads"), pairs);
  });
}

// An error with its suggestions as commands, and those as text.
std::string SpellOut(const std::string& typed, const std::string& error) {
  Json failure = ParseJson(error, "the error");
  Suggestions suggestions = SuggestionsFromJson(failure.at("suggestions"));
  const std::string text = commands::SpellOut(ParseJson(typed, "the command"), suggestions);
  failure.erase("suggestions");
  AddSuggestions(failure, suggestions);
  return CompactJson(Json::array({failure, text}));
}

std::string PlanInCloud(const std::string& name, const std::string& arguments,
                        const std::string& facts) {
  return OutcomeOf(true, [&](storage::Storage& storage, Progress& progress) {
    return commands::Run(CommandNamed(name), ParseJson(arguments, "the arguments"), storage,
                         progress, ParseJson(facts, "the facts"));
  });
}

std::string PlanTraining(const std::string& request, const std::string& facts, double outage) {
  return WithStorage(ReadingOptions(outage), [&](storage::Storage& storage) {
    return CompactJson(run::PlanToJson(
        run::MakePlan(storage, run::RequestFromJson(ParseJson(request, "the request")),
                      run::FactsFromJson(ParseJson(facts, "the facts")))));
  });
}

}  // namespace

void BindCommands(nb::module_& module) {
  module.def("with_config", ArgumentsWithConfig);
  module.def("run_command", RunCommand);
  module.def("version_of",
             [](const nb::bytes& image) { return source::VersionOfContent(View(image)); });
  module.def("model_named_by", [](const nb::bytes& output) {
    const run::NamedModel model =
        WithStorage({}, [path = std::string(View(output))](storage::Storage& storage) {
          return run::ModelNamedBy(storage, path);
        });
    return nb::make_tuple(Bytes(model.path), model.note);
  });
  module.def("settle", [](const nb::bytes& folder, double outage) {
    return WithStorage(ReadingOptions(outage),
                       [path = std::string(View(folder))](storage::Storage& storage) {
                         return run::Settle(storage, run::FolderAt(path));
                       });
  });
  module.def("run_layout", [] { return CompactJson(run::Layout()); });
  module.def("spell_out", SpellOut);
  module.def("plan", PlanTraining);
  module.def("plan_in_cloud", PlanInCloud);
  module.def("model_kind", [](const std::string& model) {
    return std::string(advise::NameOf(advise::KindOfModel(model)));
  });
  module.def("finish_deep_audit", FinishDeepAudit);
  module.def("declarations", [] { return CompactJson(commands::Declarations()); });
  module.def("did_you_mean", [](const std::vector<std::string>& names, const std::string& typed) {
    return DidYouMean(names, typed);
  });
}

}  // namespace shardline::bindings
