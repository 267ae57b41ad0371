// Attention with relative positions in float32, without gradients, on the calling thread.

#include "vectors.h"

constexpr int TILE_ROWS = LANES / 2;  // AVX2 has half as many registers as AVX-512
constexpr int TILE_VECTORS = 3, TILE_WIDTH = TILE_VECTORS * LANES;
constexpr int HEAD_WIDTH = 64;

// out[i][:] = sum over k of a[i * row_step + k * step] * b[k][:], for TILE_ROWS rows that stay in registers.
template <int VECTORS>
INLINE void product_tile(
    const float* a, Index row_step, Index step, const float* b, Index depth, float* out, Index out_step
) {
    Vector sums[TILE_ROWS][VECTORS] = {};
    for (Index k = 0; k < depth; k++, a += step, b += TILE_WIDTH) {
        UNROLLED for (int i = 0; i < TILE_ROWS; i++)
            UNROLLED for (int j = 0; j < VECTORS; j++) sums[i][j] += a[i * row_step] * at(b + j * LANES);
    }
    UNROLLED for (int i = 0; i < TILE_ROWS; i++)
        UNROLLED for (int j = 0; j < VECTORS; j++) at(out + i * out_step + j * LANES) = sums[i][j];
}

// A tile of queries lies along the lanes, so that a softmax needs no sum across lanes. The rows of the
// position tables follow the keys and the values as if they were more tokens. A line is a row or a column of
// the grid, and the class token has one of each to itself.

typedef float Row[TILE_WIDTH];

struct Head {
    Index grid, tokens, table_size;
    float *keys, *values;  // [tokens + table_size][HEAD_WIDTH]
    Row *logits, *bias, *mass;  // for each of those rows; for each line; for each line
};

// Turns one vector of the tokens' logits into weights, and returns their sum.
static Vector softmax_with_bias(const Head head, int lane) {
    Index side = head.grid + 1;
    Vector most = all(-__builtin_inff()), total = {};
    for (Index row = 0, token = 0; row < side; row++)
        for (Index column = row > 0; column < (row ? side : 1); column++, token++) {
            Vector& logit = at(head.logits[token] + lane);
            logit += at(head.bias[row] + lane) + at(head.bias[side + column] + lane);
            most = larger(most, logit);
        }
    for (Index column = 0; column < side; column++) at(head.mass[side + column] + lane) = Vector{};
    for (Index row = 0, token = 0; row < side; row++) {
        Vector of_row = {};
        for (Index column = row > 0; column < (row ? side : 1); column++, token++) {
            Vector weight = power_of_two(at(head.logits[token] + lane) - most);
            at(head.logits[token] + lane) = weight;
            at(head.mass[side + column] + lane) += weight;
            of_row += weight;
        }
        at(head.mass[row] + lane) = of_row;
        total += of_row;
    }
    return total;
}

template <int VECTORS>
static void attend_tile(
    const Head head, const float* q, const Index* table_rows, Index count, float* out, Index out_step
) {
    alignas(64) Row tile[HEAD_WIDTH] = {}, shares;
    Index rows = head.tokens + head.table_size, lines = 2 * (head.grid + 1);
    Row* of_tables = head.logits + head.tokens;
    for (Index query = 0; query < count; query++)
        for (int channel = 0; channel < HEAD_WIDTH; channel++) tile[channel][query] = q[query * HEAD_WIDTH + channel];
    for (int channel = 0; channel < HEAD_WIDTH; channel++)
        for (int j = 0; j < VECTORS; j++) at(tile[channel] + j * LANES) *= LOG2_E / __builtin_sqrtf(HEAD_WIDTH);
    for (Index row = 0; row < rows; row += TILE_ROWS)
        product_tile<VECTORS>(head.keys + row * HEAD_WIDTH, HEAD_WIDTH, 1, *tile, HEAD_WIDTH, head.logits[row], TILE_WIDTH);

    for (Index query = 0; query < count; query++)
        for (Index line = 0; line < lines; line++)
            head.bias[line][query] = of_tables[table_rows[query * lines + line]][query];
    for (int j = 0; j < VECTORS; j++) at(shares + j * LANES) = 1 / softmax_with_bias(head, j * LANES);
    __builtin_memset(of_tables, 0, head.table_size * sizeof(Row));
    for (Index line = 0; line < lines; line++)
        for (Index query = 0; query < count; query++)
            of_tables[table_rows[query * lines + line]][query] += head.mass[line][query];

    for (int channel = 0; channel < HEAD_WIDTH; channel += TILE_ROWS)
        product_tile<VECTORS>(head.values + channel, 1, HEAD_WIDTH, *head.logits, rows, tile[channel], TILE_WIDTH);
    for (int channel = 0; channel < HEAD_WIDTH; channel++)
        for (int j = 0; j < VECTORS; j++) at(tile[channel] + j * LANES) *= at(shares + j * LANES);
    for (Index query = 0; query < count; query++)
        for (int channel = 0; channel < HEAD_WIDTH; channel++) out[query * out_step + channel] = tile[channel][query];
}

extern "C" Index attention_scratch(Index grid, Index table_size) {
    Index rows = rounded_up(grid * grid + 1 + table_size, TILE_ROWS);
    return rows * (2 * HEAD_WIDTH + TILE_WIDTH) + 4 * (grid + 1) * TILE_WIDTH;
}

// Copies one head of `count` tokens into dense float32 rows.
static void gather(const void* third, Index is_bfloat16, Index first, Index step, Index count, float* rows) {
    for (Index token = 0, place = first; token < count; token++, place += step)
        for (int channel = 0; channel < HEAD_WIDTH; channel += LANES)
            at(rows + token * HEAD_WIDTH + channel) =
                is_bfloat16 ? at((const Bfloat16*)third + place + channel) : at((const float*)third + place + channel);
}

// q, k and v are [batch][tokens][heads][HEAD_WIDTH] with `step` from token to token, and out is dense.
// table_rows is [tokens][lines]. scratch is zeroed.
extern "C" void grid_attention(
    const void* q, const void* k, const void* v, Index is_bfloat16, Index step,
    const float* key_tables, const float* value_tables,
    const Index* table_rows, Index table_size, Index batch, Index grid, Index heads, float* scratch, float* out
) {
    constexpr Index BYTES = HEAD_WIDTH * sizeof(float);
    Index tokens = grid * grid + 1, rows = rounded_up(tokens + table_size, TILE_ROWS), lines = 2 * (grid + 1);
    Row* logits = (Row*)(scratch + 2 * rows * HEAD_WIDTH);
    Head head = {grid, tokens, table_size, scratch, scratch + rows * HEAD_WIDTH, logits, logits + rows, logits + rows + lines};
    alignas(64) float queries[TILE_WIDTH * HEAD_WIDTH];
    __builtin_memcpy(head.keys + tokens * HEAD_WIDTH, key_tables, table_size * BYTES);
    __builtin_memcpy(head.values + tokens * HEAD_WIDTH, value_tables, table_size * BYTES);
    for (Index start = 0; start < batch * tokens; start += tokens)
        for (Index offset = 0, width = heads * HEAD_WIDTH; offset < width; offset += HEAD_WIDTH) {
            gather(k, is_bfloat16, start * step + offset, step, tokens, head.keys);
            gather(v, is_bfloat16, start * step + offset, step, tokens, head.values);
            for (Index first = 0; first < tokens; first += TILE_WIDTH) {
                Index count = least(TILE_WIDTH, tokens - first);
                gather(q, is_bfloat16, (start + first) * step + offset, step, count, queries);
                (count > 2 * LANES ? attend_tile<3> : count > LANES ? attend_tile<2> : attend_tile<1>)(
                    head, queries, table_rows + first * lines, count,
                    out + (start + first) * width + offset, width
                );
            }
        }
}
