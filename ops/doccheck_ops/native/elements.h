// What the CPU kernels share beyond vectors: going from a dtype to a C++ type, and per-channel
// values.
#pragma once

#include <vector>

#include "vectors.h"

// Calls visit with a value of the type that the dtype stands for.
template <class Visit> INLINE auto with_type(Dtype dtype, Visit visit) {
    switch (dtype) {
        case FLOAT32: return visit(float{});
        case FLOAT16: return visit(Half{});
        case BFLOAT16: return visit(BFloat16{});
        default: return visit(double{});
    }
}

template <class W> std::vector<W> values_of(Parameter parameter, Index size, W absent) {
    std::vector<W> values(size, absent);
    if (!parameter.data) return values;
    with_type(parameter.dtype, [&](auto type) {
        const auto* data = (const decltype(type)*)parameter.data;
        for (Index i = 0; i < size; i++) values[i] = load_one(data + i * parameter.stride);
    });
    // A NaN from elsewhere may have bits that store_quickly cannot take.
    for (W& value : values) value = value == value ? value : std::numeric_limits<W>::quiet_NaN();
    return values;
}

// Adds up the rows of a table, which is overwritten on the way.
template <class W> void add_rows(double* table, Index rows, Index columns, W* totals) {
    for (Index row = 1; row < rows; row++)
        for (Index c = 0; c < columns; c++) table[c] += table[row * columns + c];
    std::copy_n(table, columns, totals);
}

INLINE Index ceil_div(Index size, Index step) { return (size + step - 1) / step; }
