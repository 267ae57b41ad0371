// What the kernels share: the vector extensions of GCC and Clang. A standard header would be slower to compile
// than the kernels are.

#if defined(__AVX512F__)
constexpr int LANES = 16;
#else
constexpr int LANES = 8;
#endif
constexpr float LOG2_E = 1.44269504f;

typedef long long Index;
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int Integers __attribute__((vector_size(4 * LANES)));

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

INLINE Vector& at(float* place) { return *(Vector*)place; }
INLINE Vector at(const float* place) { return *(const Vector*)place; }
INLINE Vector all(float value) { return value - Vector{}; }
INLINE Vector larger(Vector a, Vector b) { return a > b ? a : b; }  // b if either is NaN
INLINE Index least(Index a, Index b) { return a < b ? a : b; }
INLINE Index rounded_up(Index count, Index step) { return (count + step - 1) / step * step; }

typedef unsigned short Bfloat16;  // the upper half of a float
typedef Bfloat16 Halves __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINE Vector at(const Bfloat16* place) {
    return (Vector)(__builtin_convertvector(*(const Halves*)place, Integers) << 16);
}

constexpr float LEAST_EXPONENT = -80;  // keeps later products clear of slow denormals

// 2^x for x from LEAST_EXPONENT to 0, within 2e-7 relative.
INLINE Vector power_of_two(Vector x) {
    constexpr float ROUNDER = 12582912 + 127;  // a sum with it has the biased exponent in its lowest bits
    x = larger(all(LEAST_EXPONENT), x);
    Vector shifted = x + ROUNDER, f = x - (shifted - ROUNDER);
    Vector series = ((((1.32764718e-3f * f + 9.67554133e-3f) * f + 5.55071327e-2f) * f + 2.40221197e-1f) * f
                     + 6.93146967e-1f) * f + 1.00000007f;
    return series * (Vector)((Integers)shifted << 23);
}
