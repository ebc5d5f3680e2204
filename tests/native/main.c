/* Runs the native checks: check [rounds [seed [part of a name]]]. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "runtime/isa.h"

static struct {
    const char *name;
    void (*body)(int);
    int repeat;
} checks[256];
static int check_count;
static uint64_t random_state;

void add_check(const char *name, void (*body)(int), int repeat)
{
    checks[check_count].name = name;
    checks[check_count].body = body;
    checks[check_count++].repeat = repeat;
}

void fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("FAILED at %s:%d: ", file, line);
    vprintf(format, arguments);
    puts("");
    _Exit(1);
}

uint64_t random_bits(void) /* SplitMix64 */
{
    uint64_t z = random_state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

int64_t random_below(int64_t limit)
{
    return (int64_t)(random_bits() % (uint64_t)limit);
}

void random_fill(char *bytes, int64_t count)
{
    int64_t at = 0;
    for (; at + 8 <= count; at += 8)
        memcpy(bytes + at, &(uint64_t){random_bits()}, 8);
    for (; at < count; at++)
        bytes[at] = (char)random_bits();
}

int main(int argc, char **argv)
{
    int rounds = argc > 1 ? atoi(argv[1]) : 1000, ran = 0;
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int k = 0; k < check_count; k++) {
        if (argc > 3 && !strstr(checks[k].name, argv[3]))
            continue;
        for (int isa = 0; isa < (checks[k].repeat == EACH_ISA ? PC_ISA_COUNT : 1); isa++) {
            if (!pc_isa_supported(isa))
                continue;
            pc_set_isa(isa);
            random_state = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
            printf("%s [%s] ", checks[k].name, checks[k].repeat == EACH_ISA ? pc_isa_name(isa) : "once");
            checks[k].body(rounds);
            puts("ok");
            ran++;
        }
    }
    REQUIRE(ran, "no check has that name");
    return 0;
}
