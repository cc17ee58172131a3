#pragma once

#include <algorithm>

namespace shardline::advise {

// An uncertain positive quantity. Arithmetic pairs worst case with worst case.
struct Range {
  double low = 0;
  double typical = 0;
  double high = 0;
};

inline Range Exactly(double value) { return {value, value, value}; }

inline Range operator+(Range a, Range b) {
  return {a.low + b.low, a.typical + b.typical, a.high + b.high};
}
inline Range operator*(Range a, Range b) {
  return {a.low * b.low, a.typical * b.typical, a.high * b.high};
}
inline Range operator*(Range a, double factor) { return a * Exactly(factor); }
inline Range operator/(double amount, Range rate) {
  return {amount / rate.high, amount / rate.typical, amount / rate.low};
}
inline Range Min(Range a, Range b) {
  return {std::min(a.low, b.low), std::min(a.typical, b.typical), std::min(a.high, b.high)};
}

}  // namespace shardline::advise
