# Builds the native checker from the kernels and every C file here:
#   make -C tests/native OUT=<folder> [CC=<compiler>] [EXTRA=<flags>] [AVX512=<flags for *_avx512.c>] [SOURCES=<files>]
KERNELS := ../../paddle_cy/_kernels
OUT ?= ../../build/native
FLAGS := -O3 -std=gnu11 -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math -pthread \
	-Wall -Wextra -Wno-missing-field-initializers -iquote $(KERNELS)

ifneq (,$(findstring x86_64,$(shell $(CC) -dumpmachine)))
AVX2 := -mavx2 -mf16c -mfma -mbmi -mbmi2
AVX512 ?= -mavx512f -mavx512bw -mavx512vl -mavx512dq $(shell $(CC) -mevex512 -E -xc /dev/null >/dev/null 2>&1 && echo -mevex512)
$(OUT)/%_avx2.o: FLAGS += $(AVX2)
$(OUT)/%_avx512.o: FLAGS += $(AVX2) $(AVX512)
endif

vpath %.c $(KERNELS) $(wildcard $(KERNELS)/*/)
SOURCES ?= $(notdir $(wildcard $(KERNELS)/*.c $(KERNELS)/*/*.c *.c))
OBJECTS := $(patsubst %.c,$(OUT)/%.o,$(SOURCES))

$(OUT)/check: $(OBJECTS)
	$(CC) -pthread $(EXTRA) $^ -lm -o $@

# Only the kernels, which unlike the checks compile for Windows too.
.PHONY: kernels
kernels: $(patsubst %.c,$(OUT)/%.o,$(notdir $(wildcard $(KERNELS)/*.c $(KERNELS)/*/*.c)))

$(OUT)/%.o: %.c
	@mkdir -p $(OUT)
	$(CC) $(FLAGS) $(EXTRA) -MMD -MP -c $< -o $@

-include $(OBJECTS:.o=.d)
