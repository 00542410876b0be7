// The fused Swin op and its backward on a CPU: one pass over memory each, a few tokens at a time.
#include "cpu.h"

#include <cmath>

#include "../native/elements.h"

namespace swin {

// Each step is done for this many tokens before the next, so that the CPU has work while it waits
// for a sum.
constexpr Index GROUP = 4;

// Gives the row of the windows that each token moves to, for one token after another and without
// dividing.
class Places {
    Index height, width, row, column, image_start;
    std::vector<Index> row_part, column_part;

  public:
    Places(Shape shape, Index token)
        : height(shape.height), width(shape.width), row_part(height), column_part(width) {
        Index window = shape.window;
        for (Index r = 0; r < height; r++)
            row_part[(r + shape.shift) % height] =
                r / window * window * width + r % window * window;
        for (Index c = 0; c < width; c++)
            column_part[(c + shape.shift) % width] = c / window * window * window + c % window;
        row = token / width % height;
        column = token % width;
        image_start = token - row * width - column;
    }

    INLINE Index next() {
        Index place = image_start + row_part[row] + column_part[column];
        if (++column == width) {
            column = 0;
            if (++row == height) {
                row = 0;
                image_start += height * width;
            }
        }
        return place;
    }
};

// Writes the sum of a token, and returns the total of its channels.
template <class T, class R>
INLINE Wide<T> add_token(const T* x, const R* residual, T* summed, Index channels) {
    using W = Wide<T>;
    return sum_vectors<W, 1>(channels, [=](Index i, auto count, Vec<W>* sums) INLINE_LAMBDA {
        Vec<W> values = load(x + i, count);
        if constexpr (!std::is_void_v<R>) values += load(residual + i, count);
        store(summed + i, values, count);
        sums[0] += values;
    })[0];
}

template <class T, class R> void forward_as(const Forward& call) {
    using W = Wide<T>;
    Index channels = call.shape.channels;
    std::vector<W> weights = values_of<W>(call.weight, channels, 1),
                   biases = values_of<W>(call.bias, channels, 0);
    call.pool.sized_for(call.shape.tokens * channels)
        .share(call.shape.tokens, [&, channels](Index, Index begin, Index end) {
            const W *weight = weights.data(), *bias = biases.data(), per_channel = W(1) / channels,
                    eps = call.eps;
            W *mean = (W*)call.mean, *rstd = (W*)call.rstd;
            Places places(call.shape, begin);
            for (Index first = begin; first < end; first += GROUP) {
                Index last = std::min(first + GROUP, end);
                for (Index token = first; token < last; token++) {
                    Index at = token * channels;
                    const R* residual = nullptr;
                    if constexpr (!std::is_void_v<R>) residual = (const R*)call.residual + at;
                    mean[token] =
                        add_token((const T*)call.x + at, residual, (T*)call.summed + at, channels) *
                        per_channel;
                }
                // The statistics are those of the rounded sum, since the backward will see only
                // that.
                for (Index token = first; token < last; token++) {
                    const T* summed = (const T*)call.summed + token * channels;
                    W centre = mean[token];
                    auto [total, squares] = sum_vectors<W, 2>(
                        channels, [=](Index i, auto count, Vec<W>* sums) INLINE_LAMBDA {
                            Vec<W> centred = masked(load(summed + i, count) - centre, count);
                            sums[0] += centred;
                            sums[1] += centred * centred;
                        });
                    W drift = total * per_channel;
                    mean[token] = centre + drift;
                    rstd[token] =
                        1 / std::sqrt(std::max(squares * per_channel - drift * drift, W(0)) + eps);
                }
                for (Index token = first; token < last; token++) {
                    const T* summed = (const T*)call.summed + token * channels;
                    T* window = (T*)call.windows + places.next() * channels;
                    W centre = mean[token], scale = rstd[token];
                    each_vector<W>(channels, [=](Index i, auto count) INLINE_LAMBDA {
                        Vec<W> normed = (load(summed + i, count) - centre) * scale;
                        store(window + i, normed * load(weight + i, count) + load(bias + i, count),
                              count);
                    });
                }
            }
        });
}

// The parameter gradients stay accurate in the type W over this many tokens, and are then added up
// in float64.
constexpr Index CHUNK = 64 * GROUP;

template <class T, class W = Wide<T>> struct BackwardWorker {
    const Backward& call;
    const W* weight;
    Places places;
    // Padded to whole vectors.
    Index stride = ceil_div(call.shape.channels, LANES<W>) * LANES<W>;
    std::vector<W> shares = std::vector<W>(2 * stride);

    INLINE void run_group(Index first, Index size) {
        Index channels = call.shape.channels;
        const W *weight = this->weight, per_channel = W(1) / channels;
        W *weight_share = shares.data(), *bias_share = weight_share + stride, levels[GROUP],
          slopes[GROUP];
        const T* grads[GROUP];
        for (Index k = 0; k < size; k++) {
            const T* grad = grads[k] = (const T*)call.grad_windows + places.next() * channels;
            const T* summed = (const T*)call.summed + (first + k) * channels;
            W mean = ((const W*)call.mean)[first + k], rstd = ((const W*)call.rstd)[first + k];
            auto [total, along] =
                sum_vectors<W, 2>(channels, [=](Index i, auto count, Vec<W>* sums) INLINE_LAMBDA {
                    Vec<W> value = load(grad + i, count), factor = load(weight + i, count);
                    Vec<W> product = value * masked((load(summed + i, count) - mean) * rstd, count);
                    store(weight_share + i, load(weight_share + i) + product);
                    store(bias_share + i, load(bias_share + i) + value);
                    sums[0] += value * factor;
                    sums[1] += product * factor;
                });
            levels[k] = total * per_channel;
            slopes[k] = along * per_channel * rstd;
        }
        for (Index k = 0; k < size; k++) {
            Index at = (first + k) * channels;
            const T *grad = grads[k], *summed = (const T*)call.summed + at;
            const T* grad_summed = call.grad_summed ? (const T*)call.grad_summed + at : nullptr;
            T* grad_x = (T*)call.grad_x + at;
            W mean = ((const W*)call.mean)[first + k], rstd = ((const W*)call.rstd)[first + k];
            W level = levels[k], slope = slopes[k];
            each_vector<W>(channels, [=](Index i, auto count) INLINE_LAMBDA {
                Vec<W> value = load(grad + i, count) * load(weight + i, count) - level;
                value = (value - (load(summed + i, count) - mean) * slope) * rstd;
                store(grad_x + i, grad_summed ? value + load(grad_summed + i, count) : value,
                      count);
            });
        }
    }

    void run(Index begin, Index end, double* weight_total, double* bias_total) {
        for (Index start = begin; start < end; start += CHUNK) {
            Index stop = std::min(start + CHUNK, end);
            for (Index first = start; first < stop; first += GROUP)
                run_group(first, std::min(GROUP, stop - first));
            for (Index c = 0; c < call.shape.channels; c++) {
                weight_total[c] += std::exchange(shares[c], 0);
                bias_total[c] += std::exchange(shares[stride + c], 0);
            }
        }
    }
};

void forward(const Forward& call) {
    with_type(call.shape.dtype, [&](auto type) {
        using T = decltype(type);
        if (!call.residual) forward_as<T, void>(call);
        else if (call.residual_dtype == call.shape.dtype) forward_as<T, T>(call);
        else if (call.residual_dtype == FLOAT16) forward_as<float, Half>(call);
        else forward_as<float, BFloat16>(call);
    });
}

void backward(const Backward& call) {
    Index channels = call.shape.channels;
    Pool pool = call.pool.sized_for(call.shape.tokens * channels);
    std::vector<double> weight_totals(pool.threads * channels),
        bias_totals(pool.threads * channels);
    with_type(call.shape.dtype, [&](auto type) {
        using T = decltype(type);
        auto weight = values_of<Wide<T>>(call.weight, channels, 1);
        pool.share(call.shape.tokens, [&](Index thread, Index begin, Index end) {
            BackwardWorker<T> worker{call, weight.data(), Places(call.shape, begin)};
            worker.run(begin, end, &weight_totals[thread * channels],
                       &bias_totals[thread * channels]);
        });
        add_rows(weight_totals.data(), pool.threads, channels, (Wide<T>*)call.grad_weight);
        add_rows(bias_totals.data(), pool.threads, channels, (Wide<T>*)call.grad_bias);
    });
}

}  // namespace swin
