// A stand-in for the part of cuBLAS that we call. It checks what cuBLAS documents, and queues plain loops.
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

#include <functional>

#include "memory.h"

extern "C" int stand_in_architecture();
extern "C" int stand_in_queue_product(const Range *ranges, int count, std::function<void()> work);

namespace {

enum { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70, DEFAULT_ALGORITHM = -1, NO_REDUCED_PRECISION = 16 };

struct Handle {
    CUcontext context;
    int math_mode;
};

// Column-major, with `rows` and `columns` as the product sees them.
struct Matrices {
    const void *data;
    long long is_transposed, rows, columns, leading, stride;

    long long position(long long batch, long long row, long long column) const {
        return batch * stride + (is_transposed ? column + row * leading : row + column * leading);
    }
    bool is_valid(size_t width) const {
        return leading >= std::max(1LL, is_transposed ? columns : rows) && uintptr_t(data) % width == 0;
    }
    Range range(int count, size_t width) const {
        return {uintptr_t(data), uintptr_t(data) + (position(count - 1, rows - 1, columns - 1) + 1) * width};
    }
};

template <class T, class Sum, class R = T>
int multiply(Matrices a, Matrices b, Matrices c, int count, const void *alpha, const void *beta) {
    if (!a.is_valid(sizeof(T)) || !b.is_valid(sizeof(T)) || !c.is_valid(sizeof(R)))
        return INVALID_VALUE;
    Range ranges[] = {a.range(count, sizeof(T)), b.range(count, sizeof(T)), c.range(count, sizeof(R))};
    auto work = [=, scale = *(const Sum *)alpha, kept = *(const Sum *)beta] {
        for (int batch = 0; batch < count; batch++)
            for (int i = 0; i < c.rows; i++)
                for (int j = 0; j < c.columns; j++) {
                    Sum sum = 0;
                    for (int k = 0; k < a.columns; k++)
                        sum += Sum(((T *)a.data)[a.position(batch, i, k)]) *
                               Sum(((T *)b.data)[b.position(batch, k, j)]);
                    R &result = ((R *)c.data)[c.position(batch, i, j)];
                    result = R(scale * sum + (kept ? kept * Sum(result) : 0));
                }
    };
    return stand_in_queue_product(ranges, 3, work) ? EXECUTION_FAILED : SUCCESS;
}

CUcontext current() {
    CUcontext context = nullptr;
    cuCtxGetCurrent(&context);
    return context;
}

}  // namespace

extern "C" {

int cublasCreate_v2(Handle **handle) {
    *handle = new Handle{current(), 0};
    return current() ? SUCCESS : NOT_INITIALIZED;
}

int cublasSetMathMode(Handle *handle, int mode) { return handle->math_mode = mode, SUCCESS; }

int cublasGemmStridedBatchedEx(Handle *handle, int transposes_a, int transposes_b, int m, int n, int k,
                               const void *alpha, const void *A, int a_type, int lda, long long a_stride,
                               const void *B, int b_type, int ldb, long long b_stride, const void *beta,
                               void *C, int c_type, int ldc, long long c_stride, int count, int compute,
                               int algorithm) {
    if (handle->context != current())
        return EXECUTION_FAILED;
    // Any other mode would let cuBLAS round partial sums to 16 bits, or inputs to TF32.
    if (handle->math_mode != NO_REDUCED_PRECISION || algorithm != DEFAULT_ALGORITHM)
        return INVALID_VALUE;
    const bool widens = c_type == CUDA_R_32F && (a_type == CUDA_R_16F || a_type == CUDA_R_16BF);
    if (a_type != b_type || (a_type != c_type && !widens) ||
        compute != (c_type == CUDA_R_64F ? COMPUTE_64F : COMPUTE_32F))
        return NOT_SUPPORTED;
    Matrices a{A, transposes_a, m, k, lda, a_stride}, b{B, transposes_b, k, n, ldb, b_stride};
    Matrices c{C, false, m, n, ldc, c_stride};
    switch (a_type) {
    case CUDA_R_16F:
        return (widens ? multiply<__half, float, float> : multiply<__half, float>)(a, b, c, count, alpha, beta);
    case CUDA_R_32F: return multiply<float, float>(a, b, c, count, alpha, beta);
    case CUDA_R_64F: return multiply<double, double>(a, b, c, count, alpha, beta);
    case CUDA_R_16BF:
        if (stand_in_architecture() >= 80)
            return (widens ? multiply<__nv_bfloat16, float, float> : multiply<__nv_bfloat16, float>)(
                a, b, c, count, alpha, beta);
    }
    return NOT_SUPPORTED;
}
}
