// Instance norm and its backward on a CPU. Each group is summed and then written while it is still
// in the cache.
#include "cpu.h"

#include <cmath>

#include "walks.h"

namespace norm {

// A run of positions in one group.
struct Span {
    Index origin, positions;
    // The group's first channel, counted over the whole batch and within its sample.
    Index plane, channel;
    bool opens_group;
};

// Both passes reduce each channel of a span to this many numbers.
constexpr Index STATISTICS = 3;

// Calls the pass's measure and then its write on every group. If the groups are too few to keep the
// threads equally busy, each is cut into spans, whose statistics the pass merges between the two
// steps.
template <class Walk, class Pass> void run(Pool pool, Shape shape, const Pass& pass) {
    Index channels = shape.channels_last ? shape.channels : 1,
          groups = shape.batch * shape.channels / channels;
    Index size = STATISTICS * channels;
    pool = pool.sized_for(shape.elements());
    Index spans = groups >= 8 * pool.threads ? 1 : pool.threads / std::gcd(groups, pool.threads);
    spans = std::min(spans, shape.positions);
    std::vector<double> partial(spans > 1 ? groups * spans * size : 0);

    auto step = [&](bool measures, bool writes) {
        pool.share(groups * spans, [&](Index, Index begin, Index end) {
            Walk walk(channels, shape.positions);
            std::vector<double> merged(size);
            for (Index item = begin; item < end; item++) {
                Index group = item / spans, part = item % spans, plane = group * channels;
                Index first = shape.positions * part / spans,
                      last = shape.positions * (part + 1) / spans;
                Span span{plane * shape.positions + first * channels, last - first, plane,
                          plane % shape.channels, !part};
                std::fill(merged.begin(), merged.end(), 0.0);
                if (measures) {
                    pass.measure(walk, span, writes ? merged.data() : &partial[item * size]);
                } else {
                    for (Index other = 0; other < spans; other++)
                        pass.merge(channels, merged.data(),
                                   &partial[(group * spans + other) * size]);
                }
                if (writes) pass.write(walk, span, merged.data());
            }
            finish_streaming();
        });
    };
    step(true, spans == 1);
    if (spans > 1) step(false, true);
}

template <class T, class Pass> void run_in_layout(Pool pool, Shape shape, const Pass& pass) {
    if (shape.channels_last) run<RowWalk<T>>(pool, shape, pass);
    else run<PlaneWalk<T>>(pool, shape, pass);
}

// The statistics are the number of values, their mean, and the sum of their squared deviations from
// it.
template <class T, class W = Wide<T>> struct ForwardPass {
    const Forward& call;
    std::vector<W> weight = values_of<W>(call.weight, call.shape.channels, 1);
    std::vector<W> bias = values_of<W>(call.bias, call.shape.channels, 0);

    static INLINE void include(Index channels, double* into, Index c, double count, double mean,
                               double spread) {
        double before = into[c], gap = mean - into[channels + c], share = count / (before + count);
        into[c] += count;
        into[channels + c] += gap * share;
        into[2 * channels + c] += spread + gap * gap * before * share;
    }

    static void merge(Index channels, double* into, const double* other) {
        for (Index c = 0; c < channels; c++)
            include(channels, into, c, other[c], other[channels + c], other[2 * channels + c]);
    }

    // Each chunk is measured from the mean of what came before it, so a large mean costs no
    // precision.
    template <class Walk> INLINE void measure(Walk& walk, Span span, double* statistics) const {
        const T* x = (const T*)call.x;
        if (is_large<T>(call.shape.elements())) walk.expect(x + span.origin + span.positions);
        Index channels = walk.channels, sample = std::min<Index>(span.positions, 64);
        walk.template sum<1>(span.origin, sample,
                             [=](Index i, auto count, Vec<W>, Vec<W>* sums)
                                 INLINE_LAMBDA { sums[0] += load(x + i, count); });
        for (Index c = 0; c < channels; c++) walk.coefficients[c] = walk.totals[c] * (1.0 / sample);

        auto add = [=](Index i, auto count, Vec<W> centre, Vec<W>* sums) INLINE_LAMBDA {
            Vec<W> centred = masked(load(x + i, count) - centre, count);
            sums[0] += centred;
            sums[1] += centred * centred;
        };
        for (Index start = 0; start < span.positions; start += walk.chunk) {
            Index positions = std::min(span.positions - start, Index(walk.chunk));
            walk.template sum<2>(span.origin + start * channels, positions, add);
            for (Index c = 0; c < channels; c++) {
                double drift = walk.totals[c] * (1.0 / positions);
                double spread = std::max(walk.totals[channels + c] - drift * walk.totals[c], 0.0);
                include(channels, statistics, c, positions, walk.coefficients[c] + drift, spread);
                walk.coefficients[c] = statistics[channels + c];
            }
        }
    }

    template <class Walk> INLINE void write(Walk& walk, Span span, const double* statistics) const {
        Index channels = walk.channels;
        for (Index c = 0; c < channels; c++) {
            double mean = statistics[channels + c];
            double rstd =
                1 /
                std::sqrt(statistics[2 * channels + c] * (1.0 / call.shape.positions) + call.eps);
            W centre = mean, scale = rstd * weight[span.channel + c];
            walk.coefficients[c] = centre;
            walk.coefficients[channels + c] = scale;
            // The shift takes in what rounding the mean has left over.
            walk.coefficients[2 * channels + c] = bias[span.channel + c] - (mean - centre) * scale;
            if (span.opens_group) {
                ((W*)call.mean)[span.plane + c] = centre;
                ((W*)call.rstd)[span.plane + c] = rstd;
            }
        }
        if (call.transposes) write_transposed(walk, span);
        else
            normalise(walk, (const T*)call.x,
                      Output<T>(call.y, call.x, nullptr, call.shape.elements()), span.origin,
                      span.positions);
    }

    template <class Walk>
    static INLINE void normalise(Walk& walk, const T* x, Output<T> y, Index origin,
                                 Index positions) {
        walk.template apply<3>(
            y, origin, positions, [=](Index i, auto count, Vec<W>* factors) INLINE_LAMBDA {
                return (load(x + i, count) - factors[0]) * factors[1] + factors[2];
            });
    }

    // Each block of rows is normalised into a buffer that stays in the cache, and goes from there
    // to the planes of y.
    void write_transposed(RowWalk<T>& walk, Span span) const {
        Index channels = walk.channels, plane_size = call.shape.positions;
        Index block = std::min(span.positions, std::max<Index>(1, 4096 / channels / 64) * 64);
        std::vector<T> buffer(block * channels);
        Index first = span.origin / channels % plane_size;
        auto* planes = (Unsigned<T>*)call.y + span.plane * plane_size + first;
        for (Index start = 0; start < span.positions; start += block) {
            Index rows = std::min(block, span.positions - start);
            const T* x = (const T*)call.x + span.origin + start * channels;
            normalise(walk, x, Output<T>(buffer.data(), x, nullptr, 0), 0, rows);
            move_tile((const Unsigned<T>*)buffer.data(), channels, planes + start, plane_size, rows,
                      channels);
        }
    }

    void write_transposed(PlaneWalk<T>&, Span) const {}
};

// With x measured from its saved mean, the statistics are the sums of grad_y, of grad_y * x and of
// x. The last would be zero, but for the rounding of the saved mean.
template <class T, class W = Wide<T>> struct BackwardPass {
    const Backward& call;
    // What each plane adds to the gradients of the weight and of the bias.
    double *weight_shares, *bias_shares;
    std::vector<W> weight = values_of<W>(call.weight, call.shape.channels, 1);

    static INLINE void merge(Index channels, double* into, const double* other) {
        for (Index i = 0; i < STATISTICS * channels; i++) into[i] += other[i];
    }

    template <class Walk> INLINE void measure(Walk& walk, Span span, double* statistics) const {
        const T *x = (const T*)call.x, *grad_y = (const T*)call.grad_y;
        std::copy_n((const W*)call.mean + span.plane, walk.channels, &walk.coefficients[0]);
        auto add = [=](Index i, auto count, Vec<W> centre, Vec<W>* sums) INLINE_LAMBDA {
            Vec<W> grad = load(grad_y + i, count),
                   centred = masked(load(x + i, count) - centre, count);
            sums[0] += grad;
            sums[1] += grad * centred;
            sums[2] += centred;
        };
        for (Index start = 0; start < span.positions; start += walk.chunk) {
            Index positions = std::min(span.positions - start, Index(walk.chunk));
            walk.template sum<3>(span.origin + start * walk.channels, positions, add);
            merge(walk.channels, statistics, &walk.totals[0]);
        }
    }

    template <class Walk> INLINE void write(Walk& walk, Span span, const double* statistics) const {
        Index channels = walk.channels;
        double per_position = 1.0 / call.shape.positions;
        for (Index c = 0; c < channels; c++) {
            double rstd = ((const W*)call.rstd)[span.plane + c],
                   scale = rstd * weight[span.channel + c];
            double total = statistics[c], drift = statistics[2 * channels + c] * per_position;
            double along = (statistics[channels + c] - total * drift) * rstd;
            double slope = -rstd * along * per_position;
            walk.coefficients[c] = ((const W*)call.mean)[span.plane + c];
            walk.coefficients[channels + c] = slope;
            walk.coefficients[2 * channels + c] = -total * per_position - slope * drift;
            walk.coefficients[3 * channels + c] = scale;
            if (span.opens_group) {
                weight_shares[span.plane + c] = along;
                bias_shares[span.plane + c] = total;
            }
        }
        const T *x = (const T*)call.x, *grad_y = (const T*)call.grad_y;
        Output<T> grad_x(call.grad_x, grad_y, x, call.shape.elements());
        walk.template apply<4>(grad_x, span.origin, span.positions,
                               [=](Index i, auto count, Vec<W>* factors) INLINE_LAMBDA {
                                   Vec<W> correction =
                                       (load(x + i, count) - factors[0]) * factors[1] + factors[2];
                                   return (load(grad_y + i, count) + correction) * factors[3];
                               });
    }
};

void forward(const Forward& call) {
    with_type(call.shape.dtype, [&](auto type) {
        using T = decltype(type);
        run_in_layout<T>(call.pool, call.shape, ForwardPass<T>{call});
    });
}

void backward(const Backward& call) {
    Index batch = call.shape.batch, channels = call.shape.channels;
    std::vector<double> weight_shares(batch * channels), bias_shares(batch * channels);
    with_type(call.shape.dtype, [&](auto type) {
        using T = decltype(type);
        run_in_layout<T>(call.pool, call.shape,
                         BackwardPass<T>{call, weight_shares.data(), bias_shares.data()});
        add_rows(weight_shares.data(), batch, channels, (Wide<T>*)call.grad_weight);
        add_rows(bias_shares.data(), batch, channels, (Wide<T>*)call.grad_bias);
    });
}

}  // namespace norm
