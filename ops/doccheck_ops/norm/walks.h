// The loops of instance norm over the two memory layouts.
//
// Both layouts are a list of groups, and a group is an array of (positions, channels). A
// channels-last sample is one group. A contiguous plane is a group of one channel. Per-channel
// arrays of K values are laid out as [K][channels].
#pragma once

#include <numeric>

#include "../native/elements.h"

// The elements of a cache line.
template <class T> constexpr Index LINE = 64 / sizeof(T);

// Whether a tensor is too large to stay in the cache.
template <class T> bool is_large(Index elements) { return elements * sizeof(T) >= 16 << 20; }

// The tensor that a pass writes. One that is too large to stay in the cache is streamed past it.
// Meanwhile the inputs of the next plane are fetched, so that memory is read and written at the
// same time.
template <class T> struct Output {
    T* data;
    const T *first_input, *second_input;
    bool streams;

    Output(void* data, const void* first, const void* second, Index elements)
        : data((T*)data),
          first_input((const T*)first),
          second_input((const T*)second),
          streams(is_large<T>(elements) && data != first) {}

    Index distance_to_line(Index offset) const {
        return -uintptr_t(data + offset) % 64 / sizeof(T);
    }

    INLINE void prefetch(Index offset) const {
        __builtin_prefetch(first_input + offset, 0, 2);
        if (second_input) __builtin_prefetch(second_input + offset, 0, 2);
    }
};

// Contiguous input: a vector holds neighbouring positions of one plane.
template <class T, class W = Wide<T>> struct PlaneWalk {
    static constexpr bool ANY_ORDER = std::is_same_v<T, BFloat16>;
    static constexpr Index channels = 1;
    // Sums in the type W stay accurate over this many positions.
    static constexpr Index chunk = 4096;
    W coefficients[4];
    double totals[3];

    // While a plane is summed from the cache, memory would idle. If this is set, it is the next
    // plane, whose first half is fetched then.
    const T* next_plane = nullptr;
    Index fetched = 0;

    PlaneWalk(Index, Index) {}

    void expect(const T* plane) {
        next_plane = plane;
        fetched = 0;
    }

    // Sets the totals to what add(offset, count, centre, sums) adds up. The centre is the first
    // coefficient.
    template <int K, class Add> INLINE void sum(Index origin, Index positions, Add add) {
        Vec<W> centre = splat(coefficients[0]);
        // With four sets of sums, no addition has to wait for an earlier one.
        constexpr Index L = LANES<W>;
        Vec<W> sets[4][K] = {};
        Index end = origin + positions, fetched = this->fetched;
        for (; origin + 4 * L <= end; origin += 4 * L) {
            if (next_plane) {
                if (fetched % LINE<T> == 0) __builtin_prefetch(next_plane + fetched, 0, 2);
                fetched += 2 * L;
            }
            for (int set = 0; set < 4; set += 2) {
                if constexpr (ANY_ORDER) {
                    add(origin + set * L, Evens{}, centre, sets[set]);
                    add(origin + set * L, Odds{}, centre, sets[set + 1]);
                } else {
                    add(origin + set * L, Full{}, centre, sets[set]);
                    add(origin + (set + 1) * L, Full{}, centre, sets[set + 1]);
                }
            }
        }
        this->fetched = fetched;
        each_vector<W>(end - origin, [&](Index i, auto count) INLINE_LAMBDA {
            add(origin + i, count, centre, sets[0]);
        });
        for (int k = 0; k < K; k++)
            totals[k] = sum_lanes(sets[0][k] + sets[1][k] + (sets[2][k] + sets[3][k]));
    }

    // Stores result(offset, count, factors) for each vector, with the first K coefficients as the
    // factors.
    template <int K, class Result>
    INLINE void apply(Output<T> output, Index origin, Index positions, Result result) {
        Vec<W> factors[K];
        for (int k = 0; k < K; k++) factors[k] = splat(coefficients[k]);
        T* out = output.data;
        Index fetched = this->fetched;
        auto write_line = [&](Index at, auto kind) INLINE_LAMBDA {
            for (Index i = 0; i < LINE<T>; i += (ANY_ORDER ? 2 : 1) * LANES<W>) {
                if constexpr (ANY_ORDER)
                    store_evens_and_odds(out + at + i, result(at + i, Evens{}, factors),
                                         result(at + i, Odds{}, factors), kind);
                else store(out + at + i, result(at + i, Full{}, factors), kind);
            }
        };
        auto write_short_run = [&](Index at, Index size) INLINE_LAMBDA {
            each_vector<W>(size, [&](Index i, auto count) INLINE_LAMBDA {
                store_quickly(out + at + i, result(at + i, count, factors), count);
            });
        };
        Index end = origin + positions;
        if (output.streams && positions >= 32 * LINE<T>) {
            Index head = output.distance_to_line(origin);
            write_short_run(origin, head);
            for (origin += head; origin + LINE<T> <= end; origin += LINE<T>) {
                if (origin < end - fetched) output.prefetch(origin + positions + fetched);
                write_line(origin, Streamed{});
            }
        }
        for (; origin + LINE<T> <= end; origin += LINE<T>) write_line(origin, Full{});
        write_short_run(origin, end - origin);
    }
};

// Channels-last input: a vector holds neighbouring channels.
//
// A few channels would leave lanes idle, so several positions are then treated as one row that
// fills whole vectors.
template <class T, class W = Wide<T>> struct RowWalk {
    Index channels, positions_per_row, width, stride, chunk;
    std::vector<W> coefficients, row_coefficients, row_sums;
    std::vector<double> totals;

    // A row of at least 32 elements repays the loop over its vectors.
    static Index positions_for_a_row(Index channels) {
        Index whole_vectors = LANES<W> / std::gcd(channels, LANES<W>);
        return whole_vectors * ceil_div(32, whole_vectors * channels);
    }

    RowWalk(Index channels, Index positions)
        : channels(channels),
          positions_per_row(channels < 64 && positions >= 128 ? positions_for_a_row(channels) : 1),
          width(channels * positions_per_row),
          stride(ceil_div(width, LANES<W>) * LANES<W>),
          chunk(512 * positions_per_row),
          coefficients(4 * channels),
          row_coefficients(4 * stride),
          row_sums(3 * stride),
          totals(3 * channels) {}

    void expect(const T*) {}

    void repeat_coefficients(int count) {
        for (int k = 0; k < count; k++)
            for (Index start = 0; start < width; start += channels)
                std::copy_n(&coefficients[k * channels], channels,
                            &row_coefficients[k * stride + start]);
    }

    void total_the_row(int count) {
        std::fill(totals.begin(), totals.end(), 0.0);
        for (int k = 0; k < count; k++)
            for (Index start = 0; start < width; start += channels)
                for (Index c = 0; c < channels; c++)
                    totals[k * channels + c] += row_sums[k * stride + start + c];
    }

    template <int K, int ROWS, class Add>
    INLINE void sum_rows(Index origin, Index columns, Add add) {
        const W* centres = row_coefficients.data();
        W* running = row_sums.data();
        Index width = this->width, stride = this->stride;
        each_vector<W>(columns, [=](Index i, auto count) INLINE_LAMBDA {
            Vec<W> sums[K] = {}, centre = load(centres + i);
            for (int row = 0; row < ROWS; row++) add(origin + row * width + i, count, centre, sums);
            for (int k = 0; k < K; k++)
                store(running + k * stride + i, load(running + k * stride + i) + sums[k]);
        });
    }

    template <int K, class Add> void sum(Index origin, Index positions, Add add) {
        repeat_coefficients(1);
        std::fill(row_sums.begin(), row_sums.end(), 0);
        Index end = origin + positions * channels;
        // Four rows are added in registers before the sums go back to memory.
        for (; origin + 4 * width <= end; origin += 4 * width) sum_rows<K, 4>(origin, width, add);
        for (; origin < end; origin += width)
            sum_rows<K, 1>(origin, std::min(width, end - origin), add);
        total_the_row(K);
    }

    template <int K, class Result>
    void apply(Output<T> output, Index origin, Index positions, Result result) {
        repeat_coefficients(K);
        const W* repeated = row_coefficients.data();
        Index width = this->width, stride = this->stride;
        auto write = [=](Index row, Index i, auto count) INLINE_LAMBDA {
            Vec<W> factors[K];
            for (int k = 0; k < K; k++) factors[k] = load(repeated + k * stride + i);
            store_quickly(output.data + row + i, result(row + i, count, factors), count);
        };
        Index end = origin + positions * channels;
        if (output.streams && width == stride && output.distance_to_line(origin) % LANES<W> == 0) {
            for (; origin + width <= end; origin += width)
                for (Index i = 0; i < width; i += LANES<W>) write(origin, i, Streamed{});
        }
        for (; origin < end; origin += width)
            each_vector<W>(std::min(width, end - origin),
                           [=](Index i, auto count) INLINE_LAMBDA { write(origin, i, count); });
    }
};
