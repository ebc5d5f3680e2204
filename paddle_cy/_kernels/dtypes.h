/* The table of dtypes, which C, Cython, CUDA and Python all read. A dtype's code is its row. */
#ifndef PC_DTYPES_H
#define PC_DTYPES_H

/* The constant, NumPy's name, bytes, kind, the dtype that it computes in, DLPack's type code, and safetensors'
 * name. The kinds are NumPy's, except that every real float is 'f'. */
#define PC_EACH_DTYPE(X)                                                                                     \
    X(BOOL, "bool", 1, 'b', BOOL, 6, "BOOL")                                                                 \
    X(INT8, "int8", 1, 'i', INT8, 0, "I8")                                                                   \
    X(INT16, "int16", 2, 'i', INT16, 0, "I16")                                                               \
    X(INT32, "int32", 4, 'i', INT32, 0, "I32")                                                               \
    X(INT64, "int64", 8, 'i', INT64, 0, "I64")                                                               \
    X(UINT8, "uint8", 1, 'u', UINT8, 1, "U8")                                                                \
    X(UINT16, "uint16", 2, 'u', UINT16, 1, "U16")                                                            \
    X(UINT32, "uint32", 4, 'u', UINT32, 1, "U32")                                                            \
    X(UINT64, "uint64", 8, 'u', UINT64, 1, "U64")                                                            \
    X(FLOAT8_E4M3FN, "float8_e4m3fn", 1, 'f', FLOAT32, 10, "F8_E4M3")                                        \
    X(FLOAT8_E5M2, "float8_e5m2", 1, 'f', FLOAT32, 12, "F8_E5M2")                                            \
    X(FLOAT8_E4M3FNUZ, "float8_e4m3fnuz", 1, 'f', FLOAT32, 11, "F8_E4M3FNUZ")                                \
    X(FLOAT8_E5M2FNUZ, "float8_e5m2fnuz", 1, 'f', FLOAT32, 13, "F8_E5M2FNUZ")                                \
    X(FLOAT8_E8M0FNU, "float8_e8m0fnu", 1, 'f', FLOAT32, 14, "F8_E8M0")                                      \
    X(FLOAT16, "float16", 2, 'f', FLOAT32, 2, "F16")                                                         \
    X(BFLOAT16, "bfloat16", 2, 'f', FLOAT32, 4, "BF16")                                                      \
    X(FLOAT32, "float32", 4, 'f', FLOAT32, 2, "F32")                                                         \
    X(FLOAT64, "float64", 8, 'f', FLOAT64, 2, "F64")                                                         \
    X(COMPLEX64, "complex64", 8, 'c', COMPLEX64, 5, "C64")                                                   \
    X(COMPLEX128, "complex128", 16, 'c', COMPLEX128, 5, "")

#endif
