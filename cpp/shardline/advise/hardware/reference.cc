#include "shardline/advise/hardware/reference.h"

#include <algorithm>
#include <cmath>

#include "shardline/base/error.h"

namespace shardline::advise {
namespace {

class GeometricMean {
 public:
  void Add(double value, double weight = 1) {
    logs_ += weight * std::log(value);
    weights_ += weight;
  }
  bool empty() const { return weights_ == 0; }
  double value() const { return empty() ? 1 : std::exp(logs_ / weights_); }

 private:
  double logs_ = 0;
  double weights_ = 0;
};

double PerDevice(const Figure& figure) { return figure.images_per_second / figure.devices; }

// The share of its speed that a device keeps each time their number doubles. Sources differ too
// much for any but pairs within one to show it.
double KeptPerDoubling(const Catalogue& catalogue, Kind kind) {
  GeometricMean kept;
  for (const Figure& few : catalogue.figures) {
    if (FamilyNamed(catalogue, few.family).kind != kind) continue;
    for (const Figure& many : catalogue.figures) {
      if (many.family != few.family || many.source != few.source || many.devices <= few.devices) {
        continue;
      }
      const double doublings = std::log2(1.0 * many.devices / few.devices);
      kept.Add(std::pow(PerDevice(many) / PerDevice(few), 1 / doublings), doublings);
    }
  }
  return std::min(kept.value(), 1.0);
}

int FewestPublished(const Catalogue& catalogue, const Figure& like) {
  int fewest = like.devices;
  for (const Figure& figure : catalogue.figures) {
    if (figure.family == like.family) fewest = std::min(fewest, figure.devices);
  }
  return fewest;
}

// Training is bound partly by arithmetic and partly by memory, so peak FLOPS alone mislead.
double PaperSpeed(const Family& family) {
  return std::sqrt(family.tflops * family.memory_gb_per_second);
}

}  // namespace

bool HasPublishedFigure(const Catalogue& catalogue, const Machine& machine) {
  return machine.workers == 1 && std::ranges::any_of(catalogue.figures, [&](const Figure& figure) {
           return figure.family == machine.family && figure.devices == machine.devices;
         });
}

bool HasPublishedFigure(const Catalogue& catalogue, const Family& family) {
  return std::ranges::count(catalogue.figures, family.name, &Figure::family) > 0;
}

Range ReferenceSpeed(const Catalogue& catalogue, const Family& family, int devices) {
  const double kept = KeptPerDoubling(catalogue, family.kind);
  GeometricMean own;
  GeometricMean from_same_kind;
  GeometricMean from_any;
  for (const Figure& figure : catalogue.figures) {
    const Family& other = FamilyNamed(catalogue, figure.family);
    // Nothing shows that a device goes on gaining below the smallest size measured.
    const int size = std::max(devices, FewestPublished(catalogue, figure));
    const double doublings = std::log2(1.0 * size / figure.devices);
    const double speed = PerDevice(figure) * std::pow(kept, doublings);
    if (other.name == family.name) own.Add(speed);
    if (family.guessed_resnet50 || other.guessed_resnet50) continue;
    const double scaled = speed * PaperSpeed(family) / PaperSpeed(other);
    if (other.kind == family.kind) from_same_kind.Add(scaled);
    from_any.Add(scaled);
  }
  const Assumptions& assumed = catalogue.assumptions;
  if (!own.empty()) return assumed.published_spread * own.value();
  if (family.guessed_resnet50) return *family.guessed_resnet50 * std::pow(kept, std::log2(devices));
  return assumed.unpublished_spread * (from_same_kind.empty() ? from_any : from_same_kind).value();
}

std::vector<HeldOutFigure> LeaveOneOut(const Catalogue& catalogue) {
  if (catalogue.figures.size() < 2) {
    throw Error(ErrorKind::kUsage, "the catalogue needs two figures for one to be left out");
  }
  std::vector<HeldOutFigure> results;
  for (std::size_t i = 0; i < catalogue.figures.size(); ++i) {
    const Figure& figure = catalogue.figures[i];
    Catalogue rest = catalogue;
    rest.figures.erase(rest.figures.begin() + static_cast<std::ptrdiff_t>(i));
    const Range predicted =
        ReferenceSpeed(rest, FamilyNamed(rest, figure.family), figure.devices) * figure.devices;
    results.push_back({figure, predicted, (predicted.typical / figure.images_per_second) - 1});
  }
  return results;
}

double MedianAbsoluteError(const std::vector<HeldOutFigure>& figures) {
  std::vector<double> errors;
  errors.reserve(figures.size());
  for (const HeldOutFigure& figure : figures) errors.push_back(std::abs(figure.error));
  std::ranges::sort(errors);
  return (errors[(errors.size() - 1) / 2] + errors[errors.size() / 2]) / 2;
}

}  // namespace shardline::advise
