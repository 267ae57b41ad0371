// The entropy of each row's softmax, as log Z - E[x], in one pass over memory, on the calling thread.

#include "vectors.h"

// A row that is not finite gives an entropy that is not. length >= LANES.
template <typename Number>
INLINE float entropy_of(const Number* x, Index length) {
    // The last vector ends with the row, so it repeats some numbers. `is_new` is 0 in their lanes.
    Index before = (length - 1) / LANES * LANES;
    Vector last = at(x + length - LANES), most = last, total = {}, weighted = {}, lanes;
    UNROLLED for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
    Vector is_new = lanes >= all(before + LANES - length) ? all(1) : all(0);
    for (Index i = 0; i < before; i += LANES) most = larger(most, at(x + i));
    float top = most[0], sum = 0, weighted_sum = 0;
    UNROLLED for (int lane = 1; lane < LANES; lane++) top = top > most[lane] ? top : most[lane];
    auto add = [&](Vector values, Vector share) {
        Vector exponent = (values - top) * LOG2_E, weight = share * power_of_two(exponent);
        total += weight;
        weighted += weight * (larger(all(LEAST_EXPONENT), exponent) + 0 * exponent);
    };
    for (Index i = 0; i < before; i += LANES) add(at(x + i), all(1));
    add(last, is_new);
    UNROLLED for (int lane = 0; lane < LANES; lane++) sum += total[lane], weighted_sum += weighted[lane];
    return __builtin_logf(sum) - weighted_sum / sum / LOG2_E;
}

extern "C" void softmax_entropy(const void* x, Index is_bfloat16, Index rows, Index length, float* out) {
    for (Index row = 0; row < rows; row++)
        out[row] = is_bfloat16 ? entropy_of((const Bfloat16*)x + row * length, length)
                               : entropy_of((const float*)x + row * length, length);
}
