#pragma once

// The last bit of libm's results depends on the CPU and the library's version, and could move a
// pixel. Taylor series use only arithmetic that IEEE 754 fixes. They are good for |x| up to pi.

namespace shardline::image::augment {

inline constexpr int kSeriesTerms = 30;

constexpr double Exp(double x) {
  double sum = 1;
  for (int n = kSeriesTerms; n > 0; --n) sum = 1 + x / n * sum;
  return sum;
}

constexpr double Cos(double x) {
  double sum = 1;
  for (int n = kSeriesTerms; n > 0; n -= 2) sum = 1 - x * x / (n * (n - 1)) * sum;
  return sum;
}

constexpr double Sin(double x) {
  double sum = 1;
  for (int n = kSeriesTerms; n > 0; n -= 2) sum = 1 - x * x / (n * (n + 1)) * sum;
  return x * sum;
}

}  // namespace shardline::image::augment
