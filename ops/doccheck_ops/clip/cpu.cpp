// Clipping on a CPU. The tensors are laid end to end and cut into blocks, so that the threads get
// equal shares whatever the tensors' sizes.
#include "cpu.h"

#include <cmath>

#include "../native/elements.h"

namespace clip {

// Float32 sums stay accurate over a block of this size. The sums of the blocks are added in
// float64.
constexpr Index BLOCK = 4096;

// Copies elements of a tensor with gaps to a packed buffer, or back.
template <class T>
__attribute__((noinline)) void copy_block(const Values& values, Index start, Index size, T* buffer,
                                          bool back) {
    Axis inner = values.axes[0];
    for (Index done = 0; done < size;) {
        Index rest = start + done, length = std::min(size - done, inner.size - rest % inner.size);
        T* row = (T*)values.data;
        for (Axis axis : values.axes) {
            row += rest % axis.size * axis.stride;
            rest /= axis.size;
        }
        if (back)
            for (Index i = 0; i < length; i++) row[i * inner.stride] = buffer[done + i];
        else
            for (Index i = 0; i < length; i++) buffer[done + i] = row[i * inner.stride];
        done += length;
    }
}

struct Blocks {
    const std::vector<Values>& tensors;
    Index count = 0, elements = 0;

    explicit Blocks(const std::vector<Values>& tensors) : tensors(tensors) {
        for (const Values& values : tensors) {
            count += ceil_div(values.elements, BLOCK);
            elements += values.elements;
        }
    }

    // Calls visit(block, data, size) for each block, on packed data.
    template <class Visit> void each(Pool pool, bool writes, Visit visit) const {
        // An element takes a quarter of the work that it does in the other ops.
        pool.sized_for(elements / 4).share(count, [&](Index, Index begin, Index end) {
            Index first = 0;
            for (const Values& values : tensors) {
                Index last = first + ceil_div(values.elements, BLOCK);
                bool has_gaps = !values.axes.empty();
                with_type(values.dtype, [&](auto type) {
                    decltype(type) buffer[BLOCK];
                    for (Index block = std::max(begin, first); block < std::min(end, last);
                         block++) {
                        Index start = (block - first) * BLOCK,
                              size = std::min(BLOCK, values.elements - start);
                        if (has_gaps) copy_block(values, start, size, buffer, false);
                        visit(block, has_gaps ? buffer : (decltype(type)*)values.data + start,
                              size);
                        if (has_gaps && writes) copy_block(values, start, size, buffer, true);
                    }
                });
                first = last;
            }
        });
    }

    template <class Measure> double sum(Pool pool, Measure measure) const {
        std::vector<double> sums(count);
        each(pool, false,
             [&](Index block, auto* data, Index size) { sums[block] = measure(data, size); });
        double total = 0;
        for (double value : sums) total += value;
        return total;
    }
};

template <class T> double sum_squares(const T* data, Index size) {
    using W = Wide<T>;
    constexpr Index STEP = 4 * LANES<W>;
    Vec<W> sums[4] = {};
    Index start = 0;
    for (; start + STEP <= size; start += STEP) {
        for (int k = 0; k < 4; k++) {
            Vec<W> values = load(data + start + k * LANES<W>);
            sums[k] += values * values;
        }
    }
    each_vector<W>(size - start, [&](Index i, auto count) INLINE_LAMBDA {
        Vec<W> values = load(data + start + i, count);
        sums[0] += values * values;
    });
    return sum_lanes(sums[0] + sums[1] + (sums[2] + sums[3]));
}

// Sums the squares of `factor * value` in float64.
template <class T> double sum_wide_squares(const T* data, Index size, double factor) {
    constexpr Index L = LANES<Wide<T>>;
    Vec<double, L * sizeof(double)> sums = {};
    each_vector<Wide<T>>(size, [&](Index i, auto count) INLINE_LAMBDA {
        auto values = __builtin_convertvector(load(data + i, count), decltype(sums)) * factor;
        sums += values * values;
    });
    double total = 0;
    for (int lane = 0; lane < L; lane++) total += sums[lane];
    return total;
}

Norm joint_norm(Pool pool, const std::vector<Values>& tensors) {
    Blocks blocks(tensors);
    auto in_units_of = [&](double unit) {
        return blocks.sum(
            pool, [=](auto* data, Index size) { return sum_wide_squares(data, size, 1 / unit); });
    };
    double squares =
        blocks.sum(pool, [](auto* data, Index size) { return sum_squares(data, size); });
    // Outside this range, squares that matter may have overflowed or vanished in float32.
    if (squares < 1e-24 || squares == INF<double>) squares = in_units_of(1);
    double unit = squares < 1e-280 ? 0x1p-600 : squares == INF<double> ? 0x1p600 : 1;
    return {std::sqrt(unit == 1 ? squares : in_units_of(unit)), unit};
}

void multiply(Pool pool, const std::vector<Values>& tensors, double scale) {
    Blocks(tensors).each(pool, true, [=]<class T>(Index, T* data, Index size) {
        Wide<T> factor = scale;
        each_vector<Wide<T>>(size, [=](Index i, auto count) INLINE_LAMBDA {
            store(data + i, load(data + i, count) * factor, count);
        });
    });
}

}  // namespace clip
