// Sinkhorn's iterations and their gradient on the CPU, for the cost |i - j|. It follows sinkhorn_plain.py, but without
// logarithms: it computes in double where the kernel's range allows that, and otherwise with a wider exponent.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <memory>
#include <new>

#include "api.h"

namespace {

constexpr double MAX_LINEAR_RANGE = 200;  // of cost / epsilon; no product then exceeds about e^(3 * this)
constexpr double MAX_WIDE_RANGE = 1e15;

// mantissa * 2^exponent. Only construction and division normalise, which is once in every half-iteration.
struct Wide {
  double mantissa;
  int64_t exponent;

  Wide() = default;
  Wide(double m, int64_t e) : mantissa(m), exponent(e) {}
  explicit Wide(double value) {
    uint64_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    const int64_t field = bits >> 52 & 0x7ff;
    bits = field ? (bits & ~(0x7ffull << 52)) | 1023ull << 52 : 0;
    std::memcpy(&mantissa, &bits, sizeof bits);
    exponent = field ? field - 1023 : -(int64_t{1} << 59);
  }

  double over_two_to(int64_t e) const {
    const uint64_t bits = static_cast<uint64_t>(std::clamp<int64_t>(exponent - e, -200, 1023) + 1023) << 52;
    double scale;
    std::memcpy(&scale, &bits, sizeof bits);
    return exponent - e < -200 ? 0 : mantissa * scale;  // far below rounding, and clear of slow subnormal numbers
  }
  explicit operator double() const { return std::ldexp(mantissa, std::clamp<int64_t>(exponent, -2000, 2000)); }

  Wide operator*(Wide other) const { return {mantissa * other.mantissa, exponent + other.exponent}; }
  Wide operator/(Wide other) const {
    const Wide ratio(mantissa / other.mantissa);
    return mantissa == 0 ? ratio : Wide{ratio.mantissa, ratio.exponent + exponent - other.exponent};
  }
  Wide operator+(Wide other) const {
    const int64_t e = std::max(exponent, other.exponent);
    return {over_two_to(e) + other.over_two_to(e), e};
  }
};

void set_exp(double& out, double x) { out = std::exp(x); }
void set_exp(Wide& out, double x) {
  const double power = x / std::log(2.0), whole = std::floor(power);
  out = {std::exp2(power - whole), static_cast<int64_t>(whole)};
}

template <class T>
std::unique_ptr<T[]> array(int64_t size) {
  return std::unique_ptr<T[]>(new T[size]);
}

// K[i, j] = exp(-rate |i - j|), which is down[i] up[j] for j <= i and up[i] down[j] for j > i.
template <class Number>
struct Kernel {
  int64_t n;
  std::unique_ptr<Number[]> up = array<Number>(n), down = array<Number>(n);
  std::unique_ptr<Number[]> left = array<Number>(n), right = array<Number>(n);

  Kernel(int64_t length, double rate) : n(length) {
    for (int64_t i = 0; i < n; ++i) {
      set_exp(up[i], rate * i);
      down[i] = Number(1.0) / up[i];
    }
  }

  Number operator[](int64_t i) const { return left[i] * down[i] + right[i] * up[i]; }

  // Afterwards, entry i is (K x)[i].
  void apply(const Number* x) {
    Number before(0.0), after(0.0);
    for (int64_t i = 0, j = n - 1; i < n; ++i, --j) {
      left[i] = before = before + x[i] * up[i];
      right[j] = after;
      after = after + x[j] * down[j];
    }
  }

  // After apply(x), makes entry i the sum of K[i, j] |i - j| x[j]: a second sum counts x[j] once for each step to i.
  void weigh_by_distance() {
    Number before(0.0), after(0.0);
    for (int64_t i = 0, j = n - 1; i < n; ++i, --j) {
      const Number own = left[i];
      left[i] = before;
      before = before + own;
      right[j] = after = after + right[j];
    }
  }
};

struct Row {
  const double* measures[2];  // mu, nu
  double masses[2];
  const bool* mask;
  double spacing;
  double *cost, *error, *gradients[2];
};

template <class Number>
void solve(const Row& row, int64_t n, double rate, int64_t iterations, bool gradients) {
  // With both measures scaled to 1 the scalings cannot drift. The plan of the originals is masses[1] times theirs.
  const auto measures = array<Number>(2 * n), inverses = array<Number>(2 * n);
  for (int side = 0; side < 2; ++side) {
    for (int64_t i = 0; i < n; ++i) {
      const double share = row.measures[side][i] / row.masses[side];
      measures[side * n + i] = Number(share < DBL_MIN ? 0 : share);
      inverses[side * n + i] = Number(share < DBL_MIN ? 0 : 1 / share);
    }
  }

  Kernel<Number> kernel(n, rate);
  const int64_t halves = 2 * iterations, kept = gradients ? halves + 1 : 2;
  const auto history = array<Number>(kept * n);
  const auto scaling = [&](int64_t half) { return &history[half % kept * n]; };  // v, u, v, ..., u, v
  for (int64_t i = 0; i < n; ++i) history[i] = Number(row.mask[i] ? 1.0 : 0.0);
  for (int64_t half = 0; half < halves; ++half) {
    kernel.apply(scaling(half));
    Number *next = scaling(half + 1), *measure = &measures[half % 2 * n];
    for (int64_t i = 0; i < n; ++i) next[i] = measure[i] / kernel[i];
  }

  const Number *u = scaling(halves - 1), *v = scaling(halves);
  const double unit = row.masses[1] * row.spacing;
  const auto cost_by_source = array<double>(n), adjoint = array<double>(n);
  kernel.apply(v);
  for (int64_t i = 0; i < n; ++i) *row.error += std::abs(row.masses[1] * double(u[i] * kernel[i]) - row.measures[0][i]);
  kernel.weigh_by_distance();
  for (int64_t i = 0; i < n; ++i) *row.cost += unit * (cost_by_source[i] = double(u[i] * kernel[i]));
  if (!gradients) return;

  kernel.apply(u);
  kernel.weigh_by_distance();
  for (int64_t i = 0; i < n; ++i) adjoint[i] = double(v[i] * kernel[i]);
  const auto carried = array<Number>(n);
  for (int64_t half = halves - 1; half >= 0; --half) {
    const Number *made = scaling(half + 1), *used = scaling(half), *inverse = &inverses[half % 2 * n];
    double* total = row.gradients[half % 2];
    for (int64_t i = 0; i < n; ++i) total[i] += adjoint[i];
    for (int64_t i = 0; i < n; ++i) carried[i] = Number(-adjoint[i]) * (made[i] * inverse[i]);
    kernel.apply(carried.get());
    for (int64_t i = 0; i < n; ++i) adjoint[i] = double(used[i] * kernel[i]);
    if (half == halves - 1) {
      for (int64_t i = 0; i < n; ++i) adjoint[i] += cost_by_source[i];
    }
  }
  for (int side = 0; side < 2; ++side) {
    for (int64_t i = 0; i < n; ++i) {
      const double mass = row.measures[side][i];
      row.gradients[side][i] = mass > 0 ? row.gradients[side][i] * unit / mass : 0;
    }
  }
}

}  // namespace

// The outputs hold zeros on entry, and the measures are 0 outside the mask.
API sinkhorn(const double* mu, const double* nu, const bool* mask, const double* spacing, int64_t rows, int64_t length,
             double epsilon, int64_t iterations, int64_t gradients, double* cost, double* error, double* mu_gradient,
             double* nu_gradient) try {
  for (int64_t r = 0, at = 0; r < rows; ++r, at += length) {
    Row row{{mu + at, nu + at}, {0, 0}, mask + at, spacing[r], cost + r, error + r,
            {mu_gradient + at, nu_gradient + at}};
    int64_t n = length;
    while (n > 0 && !row.mask[n - 1]) --n;
    bool negative = false;
    for (int64_t i = 0; i < n; ++i) {
      for (int side = 0; side < 2; ++side) {
        row.masses[side] += row.measures[side][i];
        negative |= row.measures[side][i] < 0;
      }
    }
    if (!negative && (row.masses[0] == 0 || row.masses[1] == 0)) continue;

    const double rate = row.spacing / epsilon, range = rate * n;
    if (negative || !std::isfinite(row.masses[0] + row.masses[1]) || !(range >= 0 && range <= MAX_WIDE_RANGE)) {
      cost[r] = error[r] = NAN;
      for (double* gradient : row.gradients) std::fill_n(gradient, n, NAN);
    } else if (range <= MAX_LINEAR_RANGE) {
      solve<double>(row, n, rate, iterations, gradients);
    } else {
      solve<Wide>(row, n, rate, iterations, gradients);
    }
  }
  return 0;
} catch (const std::bad_alloc&) {
  return OUT_OF_MEMORY;
}
