// The CTC loss and its backward on a CPU. contract.py describes the intermediates.
//
// The forward reads the logits once, for the log-probabilities of each sample's own classes, and
// runs the recursion on those. The backward reads them once more, and writes the softmax less the
// posterior.

// GCC would otherwise undo the interleaving in exponentials.h, which keeps the CPU busy.
#ifndef __clang__
#pragma GCC optimize("no-tree-ter")
#endif

#include "cpu.h"

#include <atomic>
#include <cmath>

#include "lattice.h"

namespace ctc {

// The vectors that the loops over a row take at once. Those of bfloat16 hold the even and the odd
// elements in turn.
template <class T, class W = Wide<T>> struct Block {
    static constexpr Index VECTORS = 4, L = LANES<W>, SIZE = VECTORS * L;
    static constexpr bool SPLITS = std::is_same_v<T, BFloat16>;
    using Values = std::array<Vec<W>, VECTORS>;

    static INLINE Values read(const T* source) {
        Values values;
        for (Index k = 0; k < VECTORS; k++) {
            if constexpr (SPLITS)
                values[k] =
                    k % 2 ? load(source + (k - 1) * L, Odds{}) : load(source + k * L, Evens{});
            else values[k] = load(source + k * L);
        }
        return values;
    }

    static INLINE void write(T* target, Values values) {
        for (Index k = 0; k < VECTORS; k += SPLITS ? 2 : 1) {
            if constexpr (SPLITS)
                store_evens_and_odds(target + k * L, values[k], values[k + 1], Full{});
            else store(target + k * L, values[k]);
        }
    }

    static INLINE void prefetch(const T* source) {
        for (Index i = 0; i < SIZE; i += 64 / sizeof(T)) __builtin_prefetch(source + i);
    }

    // The elements of a row that whole blocks cover.
    static Index covered(Index size) { return size / SIZE * SIZE; }

    // Where an element of a row comes among the lanes that are read from it.
    static Index place_of(Index element, Index size) {
        if (!SPLITS || element >= covered(size)) return element;
        Index within = element % (2 * L);
        return element - within + within % 2 * L + within / 2;
    }
};

template <class T, class W = Wide<T>> INLINE W find_peak(const T* row, Index vocabulary) {
    using B = Block<T>;
    Index covered = B::covered(vocabulary);
    Vec<W> peaks = splat(-INF<W>);
    for (Index i = 0; i < covered; i += B::SIZE) {
        auto values = B::read(row + i);
        peaks = larger(peaks, larger(larger(values[0], values[1]), larger(values[2], values[3])));
    }
    each_vector<W>(vocabulary - covered, [&](Index i, auto count) INLINE_LAMBDA {
        peaks = larger(peaks, masked(load(row + covered + i, count), count, -INF<W>));
    });
    return fold_lanes(peaks, [](auto a, auto b) { return larger(a, b); });
}

// While it works on a row that is in the cache, it fetches the next one.
template <class T, class W = Wide<T>>
INLINE void find_normalizer(const T* row, const T* next, Index vocabulary, W* normalizer) {
    using B = Block<T>;
    Index covered = B::covered(vocabulary);
    // The loss adds up over the frames, so bfloat16's precision would not do.
    using Precision = std::conditional_t<sizeof(T) == 2, Half, T>;
    W peak = find_peak(row, vocabulary);
    Vec<W> sums = {};
    each_vector<W>(vocabulary - covered, [&](Index i, auto count) INLINE_LAMBDA {
        sums += masked(
            exponentials<Precision, false>(std::array{load(row + covered + i, count) - peak})[0],
            count);
    });
    double total = sum_lanes(sums);
    // Summing in runs keeps a large vocabulary accurate.
    for (Index start = 0; start < covered; start += 4096) {
        sums = Vec<W>{};
        for (Index i = start; i < std::min(start + 4096, covered); i += B::SIZE) {
            B::prefetch(next + i);
            auto values = B::read(row + i);
            for (Vec<W>& value : values) value -= peak;
            values = exponentials<Precision, false>(values);
            sums += values[0] + values[1] + (values[2] + values[3]);
        }
        total += sum_lanes(sums);
    }
    normalizer[0] = peak;
    normalizer[1] = std::log(W(total));
}

// Writes the log-probability of each slot in each frame, and zero for padding.
template <class T> void find_emissions(const Forward& call) {
    using W = Wide<T>;
    Logits logits = call.logits;
    Index rows = logits.frames * logits.batch, slots = call.slots;
    Index cost = 32 + slots + (call.normalized ? 0 : logits.vocabulary);
    // Each thread takes every sample's frames in turn with the others, so that padding burdens all
    // alike.
    Pool pool = call.pool.sized_for(2 * rows * cost);
    pool.share(pool.threads, [&](Index thread, Index, Index) {
        Index run = std::max<Index>(1, 16384 / cost);
        for (Index first = thread * run; first < rows; first += pool.threads * run) {
            for (Index row = first; row < std::min(first + run, rows); row++) {
                Index frame = row / logits.batch, sample = row % logits.batch;
                Index used =
                    frame < call.input_lengths[sample] ? call.target_lengths[sample] + 1 : 0;
                const T* values = logits.row<T>(frame, sample);
                const Index* classes = call.classes + sample * slots;
                W *emissions = (W*)call.posterior + row * slots, normalizer[2] = {};
                for (Index s = 0; s < slots; s += 64 / sizeof(W))
                    __builtin_prefetch(emissions + slots + s);
                for (Index s = 0; s < used; s++) emissions[s] = load_one(values + classes[s]);
                if (used && !call.normalized) {
                    find_normalizer(values, logits.row_after<T>(frame, sample), logits.vocabulary,
                                    normalizer);
                    for (Index s = 0; s < used; s++)
                        emissions[s] = emissions[s] - normalizer[0] - normalizer[1];
                }
                std::fill(emissions + used, emissions + slots, 0);
                if (call.alphas) std::copy_n(normalizer, 2, (W*)call.normalizers + 2 * row);
            }
        }
    });
}

// Runs the recursion of a sample in lanes of type S. Returns false, with nothing written, if those
// cannot hold it.
template <class W, class S> bool run_lattice(const Forward& call, Index sample, void* alphas) {
    Index frames = call.input_lengths[sample], stride = call.logits.batch * call.slots;
    const Index* classes = call.classes + sample * call.slots;
    W* emissions = (W*)call.posterior + sample * call.slots;
    Lattice<W, S> lattice(call.target_lengths[sample]);
    Probabilities<S> likelihood = lattice.forward(classes, emissions, stride, frames, (S*)alphas);
    double mantissa = likelihood.mantissa[0], exponent = likelihood.exponent[0];
    // A float32 exponent is exact only up to 2**24.
    if (sizeof(S) == 4 && std::abs(exponent) > 0x1p22) return false;
    ((W*)call.losses)[sample] = 0 - (std::log(mantissa) + exponent * LOG_2);
    if (alphas && mantissa != 0)
        lattice.backward(classes, emissions, stride, frames, (S*)alphas, likelihood);
    else if (alphas)
        for (Index t = 0; t < frames; t++) std::fill_n(emissions + t * stride, call.slots, 0);
    return true;
}

// Half-precision logits are too coarse to show the rounding of a recursion in float32, which takes
// half the time.
template <class T> void run_lattices(const Forward& call) {
    Index batch = call.logits.batch,
          lattice_size = call.logits.frames * alphas_per_frame(call.slots);
    // Samples differ in length, so a thread takes the next one whenever it is free.
    std::atomic<Index> next{0};
    call.pool.sized_for(16 * batch * lattice_size).share(batch, [&](Index thread, Index, Index) {
        double* alphas = call.alphas ? call.alphas + thread * lattice_size : nullptr;
        for (Index sample; (sample = next++) < batch;) {
            if (sizeof(T) == 2 && run_lattice<float, float>(call, sample, alphas)) continue;
            run_lattice<Wide<T>, double>(call, sample, alphas);
        }
    });
}

// Writes one frame's gradient. `posterior` has a zero for each class, in whole vectors, and is left
// that way. `places` says where it has the class of each sample's slots.
template <class T, class W = Wide<T>>
INLINE void write_gradient(const Backward& call, Index row, const Index* places, W* posterior) {
    Index vocabulary = call.logits.vocabulary, slots = call.slots, sample = row % call.logits.batch;
    Index frame = row / call.logits.batch;
    const T *values = call.logits.row<T>(frame, sample),
            *next = call.logits.row_after<T>(frame, sample);
    const W *shares = (const W*)call.posterior + row * slots,
            *normalizer = (const W*)call.normalizers + 2 * row;
    T* out = (T*)call.grad_logits + row * vocabulary;
    if (std::all_of(shares, shares + slots, [](W share) { return share == 0; })) {
        std::fill_n(out, vocabulary, T{});
        return;
    }
    // A NaN from elsewhere may have bits that store_quickly cannot take.
    W scale = std::isnan(call.grad_losses[sample]) ? NAN : call.grad_losses[sample];
    W peak = normalizer[0], factor = scale * std::exp(-normalizer[1]);
    places += sample * slots;
    for (Index s = 0; s < slots; s += 64 / sizeof(W)) __builtin_prefetch(shares + slots + s);
    for (Index s = 0; s < slots; s++) posterior[places[s]] += shares[s] * scale;
    auto gradients = [=](auto terms, Index i) INLINE_LAMBDA {
        for (Vec<W>& term : terms) term = smaller(splat(OVERFLOWING<W>), term - peak);
        terms = exponentials<T, true>(terms);
        for (size_t k = 0; k < terms.size(); k++) {
            terms[k] = terms[k] * factor - load(posterior + i + k * LANES<W>);
            store(posterior + i + k * LANES<W>, Vec<W>{});
        }
        return terms;
    };
    using B = Block<T>;
    Index covered = B::covered(vocabulary);
    for (Index i = 0; i < covered; i += B::SIZE) {
        B::prefetch(next + i);
        B::prefetch(out + vocabulary + i);
        B::write(out + i, gradients(B::read(values + i), i));
    }
    each_vector<W>(vocabulary - covered, [=](Index rest, auto count) INLINE_LAMBDA {
        Index i = covered + rest;
        store_quickly(out + i, gradients(std::array{load(values + i, count)}, i)[0], count);
    });
}

void forward(const Forward& call) {
    with_type(call.logits.dtype, [&](auto type) {
        find_emissions<decltype(type)>(call);
        run_lattices<decltype(type)>(call);
    });
}

void backward(const Backward& call) {
    Index rows = call.logits.frames * call.logits.batch, vocabulary = call.logits.vocabulary;
    with_type(call.logits.dtype, [&](auto type) {
        using T = decltype(type);
        std::vector<Index> places(call.classes, call.classes + call.logits.batch * call.slots);
        for (Index& place : places) place = Block<T>::place_of(place, vocabulary);
        call.pool.sized_for(2 * rows * (32 + call.slots + vocabulary))
            .share(rows, [&](Index, Index begin, Index end) {
                std::vector<Vec<Wide<T>>> posterior(ceil_div(vocabulary, LANES<Wide<T>>));
                for (Index row = begin; row < end; row++)
                    write_gradient<T>(call, row, places.data(), (Wide<T>*)posterior.data());
            });
    });
}

}  // namespace ctc
