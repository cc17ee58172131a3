#include "shardline/job/cloud/replan.h"

#include <set>

namespace shardline::job {
namespace {

// The options that a training plan depends on.
struct Asked {
  Asked() {
    train.Declare(list);
    vertex.Declare(list);
  }
  Asked(const Asked&) = delete;
  Asked& operator=(const Asked&) = delete;

  run::Request train;
  VertexOptions vertex;
  options::OptionList list;
};

std::set<std::string> MetricsIn(const advise::Catalogue& catalogue, const VertexOptions& vertex) {
  const advise::Workload how = {.spot = vertex.spot, .flex_start = vertex.flex_start};
  std::set<std::string> metrics;
  for (const advise::Family& family : catalogue.families) {
    for (const advise::Machine& machine : family.machines) {
      if (!OfferedIn(machine, vertex.place.region)) continue;
      for (const auto& use : QuotaUses(machine, vertex.place.region, IsPreemptible(how, machine))) {
        metrics.insert(use.metric);
      }
    }
  }
  return metrics;
}

}  // namespace

void AllowReplanning(Json& description, const options::OptionList& given,
                     const advise::Catalogue& catalogue, const run::Request& train,
                     const advise::Workload& images, const std::string& preface) {
  Asked asked;
  Json arguments = Json::object();
  for (const options::Option& option : given.all()) {
    if (option.given.empty() || asked.list.Find(option.key) == nullptr) continue;
    arguments[option.key] =
        option.repeats ? NamesToJson(option.given) : Json(EscapeBytes(option.given.back()));
  }
  asked.list.Read(arguments, "submit");
  if (!asked.vertex.ChoosesAccelerator()) return;
  // `run` sets these two itself.
  arguments["restart"] = train.runtime.restart;
  if (!train.runtime.features.empty()) arguments["features"] = EscapeBytes(train.runtime.features);
  description["choice"] = {{"arguments", arguments},
                           {"metrics", MetricsIn(catalogue, asked.vertex)},
                           {"dataset", EscapeBytes(train.dataset)},
                           {"output", EscapeBytes(train.output)},
                           {"previous", EscapeBytes(train.previous)},
                           {"audits", train.audits},
                           {"images", images.images},
                           {"validation_images", images.validation_images},
                           {"image_width", images.image_width},
                           {"image_height", images.image_height},
                           {"bytes", images.bytes},
                           {"preface", preface}};
}

Json Replan(const Context& context, const Json& choice, const advise::Quota& quota) {
  const auto path = [&](const char* key) {
    return UnescapeBytes(choice.at(key).get<std::string>());
  };
  Asked asked;
  asked.list.Read(choice.at("arguments"), "submit");
  asked.train.dataset = path("dataset");
  asked.train.output = path("output");
  asked.train.previous = path("previous");
  asked.train.audits = choice.at("audits");
  const advise::Workload images = {.images = choice.at("images"),
                                   .validation_images = choice.at("validation_images"),
                                   .image_width = choice.at("image_width"),
                                   .image_height = choice.at("image_height"),
                                   .bytes = choice.at("bytes")};
  const TrainingPlan plan =
      PlanTraining(context.storage, advise::LoadCatalogue(asked.vertex.catalogue), asked.train,
                   asked.vertex, images, quota);
  Json sections = DescribePlan(context, "", plan, choice.at("preface").get<std::string>());
  for (const char* key : {"version", "command", "json"}) sections.erase(key);
  return sections;
}

}  // namespace shardline::job
