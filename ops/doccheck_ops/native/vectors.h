// SIMD vectors, and loads and stores that convert between a tensor's dtype and the type that we
// compute in.
//
// The vectors are an extension of GCC and Clang that works on any CPU. AVX2 only gets faster
// conversions and tails.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "call.h"

#ifdef __AVX2__
#include <immintrin.h>
constexpr int VECTOR_BYTES = 32;
#else
constexpr int VECTOR_BYTES = 16;
#endif

#define INLINE inline __attribute__((always_inline))
#define INLINE_LAMBDA __attribute__((always_inline))

struct Half {
    uint16_t bits;
};
struct BFloat16 {
    uint16_t bits;
};

// The type that elements of type T are computed in.
template <class T> using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

// The unsigned integer of T's size.
template <class T>
using Unsigned = std::conditional_t<sizeof(T) == 2, uint16_t,
                                    std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

template <class W, int BYTES> struct VectorOf {
    typedef W type __attribute__((vector_size(BYTES)));
};
template <class W, int BYTES = VECTOR_BYTES> using Vec = typename VectorOf<W, BYTES>::type;
template <class V> using Lane = std::decay_t<decltype(V{}[0])>;
template <class W> constexpr Index LANES = VECTOR_BYTES / sizeof(W);
template <class W> constexpr W INF = std::numeric_limits<W>::infinity();

using Floats = Vec<float>;
using Words = Vec<uint32_t>;
using Shorts = Vec<uint16_t, VECTOR_BYTES / 2>;

template <class W> INLINE Vec<W> splat(W value) { return value - Vec<W>{}; }
// If either value is NaN, these two return the second.
template <class V> INLINE V larger(V a, V b) { return a > b ? a : b; }
template <class V> INLINE V smaller(V a, V b) { return a < b ? a : b; }

#ifdef __AVX2__
// Beside a constant, GCC would make a comparison and a blend of the above.
INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }
INLINE Vec<double> larger(Vec<double> a, Vec<double> b) { return _mm256_max_pd(a, b); }
INLINE Vec<double> smaller(Vec<double> a, Vec<double> b) { return _mm256_min_pd(a, b); }
#endif

// Combines the lanes pairwise, which takes fewer dependent steps than going from left to right.
template <class V, class Combine> INLINE Lane<V> fold_lanes(V vector, Combine combine) {
    if constexpr (sizeof(V) == 2 * sizeof(Lane<V>)) {
        return combine(vector[0], vector[1]);
    } else {
        Vec<Lane<V>, sizeof(V) / 2> halves[2];
        std::memcpy(halves, &vector, sizeof(V));
        return fold_lanes(combine(halves[0], halves[1]), combine);
    }
}

template <class V> INLINE Lane<V> sum_lanes(V vector) {
    return fold_lanes(vector, [](auto a, auto b) { return a + b; });
}

#ifdef __AVX2__
INLINE Words extend(Shorts bits) { return (Words)_mm256_cvtepu16_epi32((__m128i)bits); }
INLINE Shorts shorten(Words bits) {
    return (Shorts)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)bits),
                                    _mm256_extracti128_si256((__m256i)bits, 1));
}
INLINE Floats decode(Shorts bits, Half) { return _mm256_cvtph_ps((__m128i)bits); }
INLINE Shorts encode(Floats values, Half) {
    return (Shorts)_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}
#else
INLINE Words extend(Shorts bits) { return __builtin_convertvector(bits, Words); }
INLINE Shorts shorten(Words bits) { return __builtin_convertvector(bits, Shorts); }

INLINE Floats decode(Shorts half, Half) {
    Words bits = extend(half), size = (bits & 0x7fff) << 13;
    // The exponents of the two formats are 112 apart. The multiplication also normalises subnormal
    // halves.
    Words finite = (Words)((Floats)size * 0x1p112f);
    return (Floats)((size >= 0x0f800000 ? size | 0x7f800000 : finite) | (bits & 0x8000) << 16);
}

INLINE Shorts encode(Floats values, Half) {
    Words size = (Words)values & 0x7fffffff;
    Words normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    // Floats near 0.5 are as far apart as subnormal halves, so this addition does the rounding.
    Words subnormal = (Words)((Floats)size + 0.5f) - 0x3f000000;
    Words special = size > 0x7f800000 ? Words{} + 0x7e00 : Words{} + 0x7c00;
    Words bits = size >= 0x47800000 ? special : size < 0x38800000 ? subnormal : normal;
    return shorten(bits | ((Words)values >> 16 & 0x8000));
}
#endif

INLINE Floats decode(Shorts bits, BFloat16) { return (Floats)(extend(bits) << 16); }

// Rounds to nearest, ties to even. A NaN is left unrounded, because a carry could turn it into a
// number.
INLINE Shorts encode(Floats values, BFloat16) {
    Words bits = (Words)values;
    return shorten((bits + ((0x7fff + (bits >> 16 & 1)) & (Words)(values == values))) >> 16);
}

// The number of lanes that an access covers is either Full, which costs nothing, or an Index below
// LANES.
struct Full {};

template <class V, class T> INLINE V read_lanes(const T* source, Full) {
    V vector;
    std::memcpy(&vector, source, sizeof(V));
    return vector;
}

template <class V, class T> INLINE V read_lanes(const T* source, Index count) {
#ifdef __AVX2__
    int words = count * sizeof(T) / 4;
    if constexpr (sizeof(V) == 32) {
        return (V)_mm256_maskload_epi32((const int*)source,
                                        (__m256i)(Vec<int>{0, 1, 2, 3, 4, 5, 6, 7} < words));
    } else {
        // There is no masked load of 16-bit elements, so load whole pairs and then blend in the
        // last element.
        V pairs =
            (V)_mm_maskload_epi32((const int*)source, (__m128i)(Vec<int, 16>{0, 1, 2, 3} < words));
        return V{0, 1, 2, 3, 4, 5, 6, 7} == uint16_t(count - 1) ? V{} + source[count - 1].bits
                                                                : pairs;
    }
#else
    V vector{};
    std::memcpy(&vector, source, count * sizeof(T));
    return vector;
#endif
}

template <class V, class T> INLINE void write_lanes(T* target, V vector, Full) {
    // Unlike memcpy, a typed store lets the compiler keep pointers and sizes in registers across
    // it.
    typedef V Unaligned __attribute__((aligned(sizeof(T))));
    *(Unaligned*)target = vector;
}

// In the place of Full, this writes an aligned vector past the cache, which saves reading the old
// contents first. A thread has to call finish_streaming before others read what it wrote.
struct Streamed : Full {};

#ifdef __AVX2__
template <class V, class T> INLINE void write_lanes(T* target, V vector, Streamed) {
    if constexpr (sizeof(V) == 32) _mm256_stream_si256((__m256i*)target, (__m256i)vector);
    else _mm_stream_si128((__m128i*)target, (__m128i)vector);
}
INLINE void finish_streaming() { _mm_sfence(); }
#else
INLINE void finish_streaming() {}
#endif

template <class V, class T> INLINE void write_lanes(T* target, V vector, Index count) {
    T lanes[sizeof(V) / sizeof(T)];
    std::memcpy(lanes, &vector, sizeof(V));
    if constexpr (sizeof(lanes) > 4 * sizeof(T))
        if (count & 4) std::memcpy(target, lanes, 4 * sizeof(T));
    if constexpr (sizeof(lanes) > 2 * sizeof(T))
        if (count & 2) std::memcpy(target + (count & 4), lanes + (count & 4), 2 * sizeof(T));
    if (count & 1) target[count - 1] = lanes[count - 1];
}

// Lanes past the count are zero.
template <class T, class Count = Full> INLINE Vec<Wide<T>> load(const T* source, Count count = {}) {
    if constexpr (sizeof(T) == 2) return decode(read_lanes<Shorts>(source, count), T{});
    else return read_lanes<Vec<T>>(source, count);
}

template <class T, class Count = Full>
INLINE void store(T* target, Vec<Wide<T>> values, Count count = {}) {
    if constexpr (sizeof(T) == 2) write_lanes(target, encode(values, T{}), count);
    else write_lanes(target, values, count);
}

// Where the order of the lanes does not matter, two vectors of bfloat16 are cheapest taken as the
// even and the odd elements. These two stand in the place of a count.
struct Evens : Full {};
struct Odds : Full {};

INLINE Floats load(const BFloat16* source, Evens) {
    return (Floats)(read_lanes<Words>(source, Full{}) << 16);
}
INLINE Floats load(const BFloat16* source, Odds) {
    return (Floats)(read_lanes<Words>(source, Full{}) & 0xffff0000);
}

// The next two round to bfloat16 in half the steps of `store`, and differ from it only in sending
// ties away from zero. That suits results for which a tie is rare. A NaN survives if its low half
// is zero, as in all that CPUs make.
template <class Kind>
INLINE void store_evens_and_odds(BFloat16* target, Floats evens, Floats odds, Kind kind) {
    write_lanes(target, ((Words)evens + 0x8000) >> 16 | (((Words)odds + 0x8000) & 0xffff0000),
                kind);
}

template <class T, class Count>
INLINE void store_quickly(T* target, Vec<Wide<T>> values, Count count) {
    if constexpr (std::is_same_v<T, BFloat16>)
        write_lanes(target, shorten(((Words)values + 0x8000) >> 16), count);
    else store(target, values, count);
}

template <class T> INLINE Wide<T> load_one(const T* source) {
    if constexpr (std::is_same_v<T, BFloat16>)
        return std::bit_cast<float>(uint32_t(source->bits) << 16);
    else if constexpr (sizeof(T) == 2) return decode(Shorts{source->bits}, T{})[0];
    else return *source;
}

// Replaces the lanes past the count.
template <class V> INLINE V masked(V values, Full, Lane<V> = 0) { return values; }
template <class V> INLINE V masked(V values, Index count, Lane<V> other = 0) {
    static constexpr Lane<V> numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return load(numbers) < Lane<V>(count) ? values : splat(other);
}

// Calls visit(start, count) for each vector of a run of elements.
template <class W, class Visit> INLINE void each_vector(Index size, Visit visit) {
    Index start = 0;
    for (; start + LANES<W> <= size; start += LANES<W>) visit(start, Full{});
    if (start < size) visit(start, size - start);
}

// Calls add(start, count, sums) for each vector of a run of elements, and returns the totals of the
// K sums.
template <class W, int K, class Add> INLINE std::array<W, K> sum_vectors(Index size, Add add) {
    // With two sets of sums, an addition does not have to wait for the one before it.
    Vec<W> even[K] = {}, odd[K] = {};
    Index start = 0;
    for (; start + 2 * LANES<W> <= size; start += 2 * LANES<W>) {
        add(start, Full{}, even);
        add(start + LANES<W>, Full{}, odd);
    }
    if (start + LANES<W> <= size) {
        add(start, Full{}, even);
        start += LANES<W>;
    }
    if (start < size) add(start, size - start, odd);
    std::array<W, K> totals;
    for (int k = 0; k < K; k++) totals[k] = sum_lanes(even[k] + odd[k]);
    return totals;
}
