// Exponentials of whole vectors, which the C library does not offer everywhere.
//
// Each step of one waits for the step before. So they take several vectors, and go through them
// step by step.
#pragma once

#include "../native/vectors.h"

constexpr double LOG_2 = 0.6931471805599453, LOG2_E = 1.4426950408889634;

template <class W> constexpr int MANTISSA_BITS = std::numeric_limits<W>::digits - 1;
template <class W> constexpr int EXPONENT_BIAS = std::numeric_limits<W>::max_exponent - 1;

// Adding this rounds to an integer, and leaves that integer plus the exponent's bias in the lowest
// bits.
template <class W> constexpr W ROUNDER = W(3ull << (MANTISSA_BITS<W> - 1)) + EXPONENT_BIAS<W>;

// Returns 2 to the power of an integer, to which ROUNDER has been added.
template <class V> INLINE V power_of_rounded(V rounded) {
    return (V)((Vec<Unsigned<Lane<V>>>)rounded << MANTISSA_BITS<Lane<V>>);
}

// The coefficients of a polynomial that is 2**x on [-0.5, 0.5] to the precision of the type P, and
// is exact at 0.
template <class P>
constexpr auto SERIES = [] {
    // The first three have the least relative error for their degrees: 1e-4, 3e-6 and 1e-7.
    if constexpr (std::is_same_v<P, BFloat16>) {
        return std::array{1.0, 0.693282928, 0.242210968, 0.0550089313};
    } else if constexpr (std::is_same_v<P, Half>) {
        return std::array{1.0, 0.693124193, 0.240240986, 0.0559064259, 0.00958285324};
    } else if constexpr (std::is_same_v<P, float>) {
        return std::array{1.0,          0.693146978,   0.240222421,
                          0.0555073374, 0.00967151279, 0.00132647273};
    } else {
        std::array<double, 14> taylor{1};
        for (int k = 1; k < 14; k++) taylor[k] = taylor[k - 1] * LOG_2 / k;
        return taylor;
    }
}();

// Replaces each x, which is within 0.5 of zero, by 2**x.
template <class P, class V, size_t N> INLINE void small_powers(std::array<V, N>& x) {
    std::array<V, N> sums;
    sums.fill(splat<Lane<V>>(SERIES<P>.back()));
#pragma GCC unroll 16
    for (int k = SERIES<P>.size() - 2; k >= 0; k--) {
#pragma GCC unroll 4
        for (size_t i = 0; i < N; i++) sums[i] = sums[i] * x[i] + Lane<V>(SERIES<P>[k]);
    }
    x = sums;
}

// Returns exp(x) for x that is too small to overflow. Some CPUs are very slow with subnormal
// numbers, so a tiny result becomes zero, or without FLUSH stays just above them.
template <class P, bool FLUSH, class V, size_t N>
INLINE std::array<V, N> exponentials(std::array<V, N> x) {
    using W = Lane<V>;
    constexpr int LEAST_POWER = sizeof(W) == 4 ? -100 : -950;
    const V least = FLUSH ? power_of_rounded(splat(ROUNDER<W> + LEAST_POWER)) : V{};
    std::array<V, N> rounded, powers;
    for (size_t i = 0; i < N; i++) x[i] = larger(splat<W>(LEAST_POWER * LOG_2), x[i]);
    for (size_t i = 0; i < N; i++) rounded[i] = x[i] * W(LOG2_E) + ROUNDER<W>;
    for (size_t i = 0; i < N; i++) x[i] = x[i] * W(LOG2_E) - (rounded[i] - ROUNDER<W>);
    for (size_t i = 0; i < N; i++) powers[i] = power_of_rounded(rounded[i]) - least;
    small_powers<P>(x);
    for (size_t i = 0; i < N; i++) x[i] *= powers[i];
    return x;
}

// The argument from which `exponentials` gives infinity. It must get none that is larger.
template <class W> constexpr W OVERFLOWING = (EXPONENT_BIAS<W> + 1) * LOG_2;
