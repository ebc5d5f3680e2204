/* The harness of the native checks. A kernel family adds a file `check_<family>.c` with CHECKs in it. */
#ifndef CHECK_H
#define CHECK_H

#include "layout.h"

/* CHECK(name, ONCE) { ... } runs once; with EACH_ISA it runs once per supported ISA, which is then in use.
 * The body sees `rounds`, the number of random cases it should try. */
enum { ONCE, EACH_ISA };
#define CHECK(name, repeat)                                                                                  \
    static void name(int rounds);                                                                            \
    __attribute__((constructor)) static void register_##name(void) { add_check(#name, name, repeat); }       \
    static void name(__attribute__((unused)) int rounds)
void add_check(const char *name, void (*body)(int), int repeat);

/* Ends the run with a printf-style message. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail(__FILE__, __LINE__, __VA_ARGS__))
__attribute__((noreturn, format(printf, 3, 4))) void fail(const char *file, int line, const char *format, ...);

uint64_t random_bits(void);
int64_t random_below(int64_t limit);
void random_fill(char *bytes, int64_t count);
#define RANDOM_OF(...) (((const int64_t[]){__VA_ARGS__})[random_below(sizeof((int64_t[]){__VA_ARGS__}) / 8)])

/* Random bytes that start or end, by chance, at a page that faults. */
typedef struct {
    char *bytes, *mapping;
    int64_t size, mapped;
} guarded;
guarded guarded_new(int64_t size);
void guarded_free(guarded buffer);

/* A layout whose lowest and highest bytes are those of its guarded buffer. Not to be copied by value. */
enum { ARRAY_RANK = 8 };
typedef struct {
    pc_layout layout;
    int64_t shape[ARRAY_RANK], strides[ARRAY_RANK];
    guarded buffer;
} array;

/* What array_new may do to C order. */
enum { PERMUTE = 1, STEP = 2, CROP = 4, FLIP = 8, MISALIGN = 16, BROADCAST = 32 };
void array_new(array *a, int dtype, int ndim, const int64_t *shape, int liberties);
void array_print(const char *name, const pc_layout *layout);
int random_shape(int64_t *shape, int64_t max_elements); /* returns the rank */
int64_t element_count(const pc_layout *layout);
char *element_at(const pc_layout *layout, int64_t flat_index);

/* One element cast by the rules, without the kernels' code. */
void reference_cast(int to, char *dst, int from, const char *src);

#endif
