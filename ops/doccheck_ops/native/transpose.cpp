// A transposition in tiles, which brings a tensor from one memory layout into the other.
#include "elements.h"

// A tile of both arrays stays in the first-level cache.
constexpr Index TILE_SIDE = 32, TILE_AREA = 2048;

// Alternates the lanes of two vectors, starting from lane FIRST of each.
template <int FIRST, class V, size_t... I>
INLINE V interleave(V a, V b, std::index_sequence<I...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, (FIRST + I / 2 + I % 2 * sizeof...(I))...);
#else
    return __builtin_shuffle(a, b, V{FIRST + I / 2 + I % 2 * sizeof...(I)...});
#endif
}

template <class T> constexpr int SIDE = 16 / sizeof(T);

// Transposes a square of one vector a row. Interleaving its two halves log2(N) times does that.
template <class T> INLINE void move_square(const T* source, Index columns, T* target, Index rows) {
    constexpr int N = SIDE<T>;
    Vec<T, 16> lines[N], mixed[N];
    for (int i = 0; i < N; i++) lines[i] = read_lanes<Vec<T, 16>>(source + i * columns, Full{});
    for (int round = 1; round < N; round *= 2) {
        for (int i = 0; i < N / 2; i++) {
            mixed[2 * i] = interleave<0>(lines[i], lines[i + N / 2], std::make_index_sequence<N>());
            mixed[2 * i + 1] =
                interleave<N / 2>(lines[i], lines[i + N / 2], std::make_index_sequence<N>());
        }
        for (int i = 0; i < N; i++) lines[i] = mixed[i];
    }
    for (int i = 0; i < N; i++) write_lanes(target + i * rows, lines[i], Full{});
}

template <class T>
void move_tile(const T* source, Index columns, T* target, Index rows, Index height, Index width) {
    constexpr Index N = SIDE<T>;
    if (height < N) {
        for (Index r = 0; r < height; r++)
            for (Index c = 0; c < width; c++) target[c * rows + r] = source[r * columns + c];
    } else if (width < N) {
        for (Index c = 0; c < width; c++)
            for (Index r = 0; r < height; r++) target[c * rows + r] = source[r * columns + c];
    } else {
        // The last square of an axis overlaps the one before it, so that there is no ragged edge.
        auto move = [&](Index row, Index column) INLINE_LAMBDA {
            Index r = std::min(row, height - N), c = std::min(column, width - N);
            move_square(source + r * columns + c, columns, target + c * rows + r, rows);
        };
        // The inner loop follows the array with the longer lines, whose lines would evict each
        // other from the cache.
        if (rows > columns) {
            for (Index c = 0; c < width; c += N)
                for (Index r = 0; r < height; r += N) move(r, c);
        } else {
            for (Index r = 0; r < height; r += N)
                for (Index c = 0; c < width; c += N) move(r, c);
        }
    }
}

template void move_tile(const uint16_t*, Index, uint16_t*, Index, Index, Index);
template void move_tile(const uint32_t*, Index, uint32_t*, Index, Index, Index);
template void move_tile(const uint64_t*, Index, uint64_t*, Index, Index, Index);

template <class T> void transpose_as(const Transpose& call) {
    Index rows = call.rows, columns = call.columns;
    Index narrow = std::min({rows, columns, TILE_SIDE}), length = TILE_AREA / narrow;
    Index height = rows > columns ? length : narrow, width = rows > columns ? narrow : length;
    Index down = ceil_div(rows, height), across = ceil_div(columns, width);
    Pool pool = call.pool.sized_for(call.batch * rows * columns);
    pool.share(call.batch * down * across, [&](Index, Index begin, Index end) {
        for (Index item = begin; item < end; item++) {
            Index origin = item / (down * across) * rows * columns, tile = item % (down * across);
            Index r = (rows > columns ? tile / across : tile % down) * height;
            Index c = (rows > columns ? tile % across : tile / down) * width;
            const T* source = (const T*)call.source + origin + r * columns + c;
            T* target = (T*)call.target + origin + c * rows + r;
            move_tile(source, columns, target, rows, std::min(height, rows - r),
                      std::min(width, columns - c));
        }
    });
}

void transpose(const Transpose& call) {
    if (call.element_bytes == 2) transpose_as<uint16_t>(call);
    else if (call.element_bytes == 4) transpose_as<uint32_t>(call);
    else transpose_as<uint64_t>(call);
}
