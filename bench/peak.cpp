// Prints the processor's FMA peak in float32: twelve independent sums on every thread.
#include <cstdio>

#include <omp.h>

using Vector = float __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));

int main() {
    constexpr long rounds = 500'000'000, sums = 12;
    volatile float source = 0.5f;
    float total = 0;
    const double started = omp_get_wtime();
#pragma omp parallel reduction(+ : total)
    {
        const Vector half = Vector{} + source;
        Vector sum[sums];
        for (Vector& each : sum) each = Vector{} + source;
        for (long round = 0; round < rounds; ++round)
#pragma GCC unroll 12
            for (Vector& each : sum) each = each * half + half;
        for (const Vector& each : sum) total += each[0] + each[sizeof(Vector) / 4 - 1];
    }
    const double flops = 2.0 * rounds * sums * (sizeof(Vector) / 4) * omp_get_max_threads();
    std::printf("FMA peak: %.0f GFLOP/s in float32\n", flops / (omp_get_wtime() - started) / 1e9);
    return total > 0 ? 0 : 1;
}
