// What a CPU kernel is called with. The kernels know nothing of torch's tensors, which keeps their
// build short.
#pragma once

#include <algorithm>
#include <cstdint>
#include <new>

using Index = int64_t;

enum Dtype { FLOAT32, FLOAT16, BFLOAT16, FLOAT64 };

// A weight or a bias, of any dtype. It is absent if its data is null.
struct Parameter {
    const void* data;
    Dtype dtype;
    Index stride;
};

// From torch's stable C interface.
extern "C" int32_t torch_parallel_for(int64_t begin, int64_t end, int64_t grain,
                                      void (*work)(int64_t, int64_t, void*), void* context);

// Some of torch's threads. Threads of our own would compete with those, which keep spinning after
// each of torch's ops.
struct Pool {
    Index threads;

    // Returns a pool with no more threads than this many elements of work can repay.
    Pool sized_for(Index elements) const {
        return {std::clamp<Index>(elements / 32768, 1, threads)};
    }

    // Divides the items evenly, and calls work(thread, begin, end) on each share.
    template <class Work> void share(Index items, Work work) const {
        Index shares = std::min(threads, items);
        auto run = [&](Index first, Index last) __attribute__((noinline)) {
            for (Index i = first; i < last; i++)
                work(i, items * i / shares, items * (i + 1) / shares);
        };
        if (shares <= 1) return run(0, shares);
        auto enter = [](Index first, Index last, void* context) {
            (*(decltype(run)*)context)(first, last);
        };
        // torch turns an exception into an error code, and a failed allocation is the only one that
        // we throw.
        if (torch_parallel_for(0, shares, 1, enter, &run)) throw std::bad_alloc();
    }
};

// Swaps the last two axes of a packed (batch, rows, columns) array.
struct Transpose {
    Pool pool;
    const void* source;
    void* target;
    Index element_bytes, batch, rows, columns;
};

void transpose(const Transpose& call);

// Transposes a block of `height` by `width` elements between arrays whose lines are `columns` and
// `rows` long. T is the unsigned integer of an element's size.
template <class T>
void move_tile(const T* source, Index columns, T* target, Index rows, Index height, Index width);
