// The CTC recursion of one sample on a CPU, vectorised over its labels.
//
// Lane s holds label s, counted from 1, and the blank that a path crosses on its way to that label.
// Lanes 0 and size + 1 hold no label.
#pragma once

#include <cmath>

#include "../native/elements.h"
#include "exponentials.h"

// The exponent of zero, which is lower than that of any other probability.
template <class S> constexpr S ZERO_EXPONENT = sizeof(S) == 4 ? -1e30 : -1e300;

// A power beyond this changes nothing in a sum here, and could make a product overflow or become
// subnormal.
template <class S> constexpr S MOST_POWER = sizeof(S) == 4 ? 90 : 500;

// Takes integers.
template <class V> INLINE V power_of_two(V n) {
    return power_of_rounded(larger(n, splat(-MOST_POWER<Lane<V>>)) + ROUNDER<Lane<V>>);
}

// Probabilities as `mantissa * 2**exponent`. They have the range of logarithms, and are far cheaper
// to add.
template <class S> struct Probabilities {
    using V = Vec<S>;
    V mantissa, exponent;

    // P is the type whose precision the result needs.
    template <class P> static INLINE Probabilities from_logs(V logs) {
        auto is_zero = logs < ZERO_EXPONENT<S> / 10;
        V exponent = logs * S(LOG2_E) + ROUNDER<S> - ROUNDER<S>;
        // The rest leaves these bounds only for logs so large that they have no fraction.
        std::array rest{
            smaller(splat<S>(0.5), larger(splat<S>(-0.5), logs * S(LOG2_E) - exponent))};
        small_powers<P>(rest);
        return {is_zero ? V{} : rest[0], is_zero ? splat(ZERO_EXPONENT<S>) : exponent};
    }

    INLINE Probabilities operator+(Probabilities other) const {
        V top = larger(exponent, other.exponent);
        return {mantissa * power_of_two(exponent - top) +
                    other.mantissa * power_of_two(other.exponent - top),
                top};
    }

    INLINE Probabilities operator*(Probabilities other) const {
        return {mantissa * other.mantissa, exponent + other.exponent};
    }

    // Brings each mantissa but zero into [1, 2).
    INLINE Probabilities rescaled() const {
        // The bits of the exponent become the lowest ones of a number in which those count as
        // units.
        constexpr S LARGE = 1ull << MANTISSA_BITS<S>;
        using Bits = Vec<Unsigned<S>>;
        V shift = (V)((Bits)mantissa >> MANTISSA_BITS<S> | (Bits)splat(LARGE)) -
                  (LARGE + EXPONENT_BIAS<S>);
        return {mantissa * power_of_two(-shift), exponent + shift};
    }
};

// Probabilities in memory.
template <class S> struct ProbabilityRow {
    S *mantissas, *exponents;

    INLINE Probabilities<S> at(Index lane) const {
        return {load(mantissas + lane), load(exponents + lane)};
    }

    INLINE void set(Index lane, Probabilities<S> values) const {
        store(mantissas + lane, values.mantissa);
        store(exponents + lane, values.exponent);
    }
};

// The emissions are of type W, and the lanes of type S.
template <class W, class S> class Lattice {
    using V = Vec<S>;
    using Probabilities = ::Probabilities<S>;
    using ProbabilityRow = ::ProbabilityRow<S>;
    static constexpr Index L = LANES<S>;
    // A frame changes a mantissa by a factor under 8, so this many frames keep it far from
    // overflow.
    static constexpr Index FRAMES_PER_RESCALE = 8;
    // A smaller share of a frame counts as none. It may be only what MOST_POWER left of it.
    static constexpr S LEAST_SHARE = sizeof(W) == 4 ? 1e-15 : 1e-80;
    Index size, lanes;
    std::vector<V> memory;
    // Rows of `memory`. Each has a spare vector at either end, so that every lane has two
    // neighbours.
    ProbabilityRow on_label, on_blank, emitted;
    S *logs, *repeats, *shares;

    // `toward` is 1 for alpha, which goes from the first label to the last, and -1 for beta.
    void start(const Index* classes, Index toward) {
        for (ProbabilityRow row : {on_label, on_blank}) {
            std::fill(row.mantissas - L, row.mantissas + lanes + L, 0.0);
            std::fill(row.exponents - L, row.exponents + lanes + L, ZERO_EXPONENT<S>);
        }
        Index first = toward > 0 ? 1 : size;
        on_blank.mantissas[first] = 1;
        on_blank.exponents[first] = 0;
        for (Index s = 1; s <= size; s++)
            repeats[s] = s - toward >= 1 && s - toward <= size && classes[s] == classes[s - toward];
    }

    // Turns a frame's log-probabilities into those of the labels, and returns that of the blank.
    INLINE Probabilities read(const W* emissions) {
        std::copy_n(emissions, size + 1, logs);
        for (Index s = 0; s < lanes; s += L)
            emitted.set(s, Probabilities::template from_logs<W>(load(logs + s)));
        S mantissa = std::exchange(emitted.mantissas[0], 0);
        return {splat(mantissa), splat(std::exchange(emitted.exponents[0], ZERO_EXPONENT<S>))};
    }

    // Takes one frame. Calls visit(lane, before, after) with the probability of being on each
    // label, before and after it counts the label's emission.
    template <Index TOWARD, class Visit>
    INLINE void advance(const W* emissions, Index frame_stride, Index frame, Visit visit) {
        for (Index s = 0; s <= size; s += 64 / sizeof(W))
            __builtin_prefetch(emissions + 4 * TOWARD * frame_stride + s);
        Probabilities blank_emitted = read(emissions);
        ProbabilityRow on_label = this->on_label, on_blank = this->on_blank,
                       emitted = this->emitted;
        // The lanes are taken against the direction of the paths, so that each still finds its
        // neighbour's old state.
        for (Index done = 0; done < lanes; done += L) {
            Index s = TOWARD > 0 ? lanes - L - done : done;
            Probabilities blank = on_blank.at(s), ready = blank + on_label.at(s - TOWARD);
            // A label that repeats the one before it can only be entered from the blank between
            // them.
            auto is_repeat = load(repeats + s) > 0;
            Probabilities entering{is_repeat ? blank.mantissa : ready.mantissa,
                                   is_repeat ? blank.exponent : ready.exponent};
            Probabilities before = on_label.at(s) + entering, after = before * emitted.at(s);
            on_label.set(s, after);
            on_blank.set(s, ready * blank_emitted);
            visit(s, before, after);
        }
        if (frame % FRAMES_PER_RESCALE == 0)
            for (ProbabilityRow row : {on_label, on_blank})
                for (Index s = 0; s < lanes; s += L) row.set(s, row.at(s).rescaled());
    }

    ProbabilityRow alphas_of(S* alphas, Index frame) const {
        return {alphas + 2 * frame * lanes, alphas + (2 * frame + 1) * lanes};
    }

  public:
    explicit Lattice(Index size)
        : size(size), lanes(ceil_div(size + 2, L) * L), memory(9 * (lanes / L + 2)) {
        S* row = (S*)memory.data() + L;
        for (S** name :
             {&on_label.mantissas, &on_label.exponents, &on_blank.mantissas, &on_blank.exponents,
              &emitted.mantissas, &emitted.exponents, &logs, &repeats, &shares}) {
            *name = row;
            row += lanes + 2 * L;
        }
        std::fill_n(logs, lanes, -INF<S>);
    }

    // Returns the likelihood of the target in every lane. Keeps each frame's alphas, if given room
    // for them.
    Probabilities forward(const Index* classes, const W* emissions, Index frame_stride,
                          Index frames, S* alphas) {
        start(classes, 1);
        for (Index t = 0; t < frames; t++) {
            advance<1>(emissions + t * frame_stride, frame_stride, t,
                       [&](Index s, Probabilities before, Probabilities) INLINE_LAMBDA {
                           if (alphas) alphas_of(alphas, t).set(s, before);
                       });
        }
        Probabilities end = (on_blank.at(size + 1) + on_label.at(size)).rescaled();
        return {splat(end.mantissa[0]), splat(end.exponent[0])};
    }

    // Replaces each frame's emissions by the probability that the frame emits each slot.
    void backward(const Index* classes, W* emissions, Index frame_stride, Index frames, S* alphas,
                  Probabilities likelihood) {
        start(classes, -1);
        Probabilities inverse{1 / likelihood.mantissa, -likelihood.exponent};
        for (Index t = frames - 1; t >= 0; t--) {
            W* row = emissions + t * frame_stride;
            ProbabilityRow alpha = alphas_of(alphas, t);
            V on_labels = {};
            advance<-1>(row, frame_stride, t,
                        [&](Index s, Probabilities, Probabilities beta) INLINE_LAMBDA {
                            Probabilities product = alpha.at(s) * beta * inverse;
                            V share = product.mantissa *
                                      power_of_two(smaller(product.exponent, splat(MOST_POWER<S>)));
                            share = share < LEAST_SHARE ? V{} : smaller(splat<S>(1), share);
                            store(shares + s, share);
                            on_labels += share;
                        });
            row[0] = row[0] == -INF<W> ? 0 : std::max<S>(1 - sum_lanes(on_labels), 0);
            std::copy_n(shares + 1, size, row + 1);
        }
    }
};
