functions {
  // The sum of log(Gamma(a + k) / Gamma(a)) over counts k, with frequencies `groups`.
  real log_rising(real a, data vector k, data vector groups) {
    if (a < 1000) {
      return dot_product(groups, lgamma(a + k)) - sum(groups) * lgamma(a);
    }
    // Stirling's series avoids catastrophic cancellation in the difference.
    return dot_product(groups, (a - 0.5) * log1p(k / a)
                               + k .* (log(a + k) - 1 - inv(12 * a * (a + k))));
  }
}
