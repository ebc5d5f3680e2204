/* Direct convolution. A block of the images is copied into planes, padding included, so that each tap reads one plane
 * from an offset of its own, as a single run over all rows and images. A step of 2 takes a plane for the even rows and
 * one for the odd. The run also passes over the planes' margins, and what it makes there is dropped. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"
#include "layer_kernels.h"
#include "layers.h"
#include "move/plan.h"
#include "runtime/grid.h"
#include "runtime/pool.h"
#include "runtime/workspace.h"

enum {
    PLANES_BYTES = 256 << 10, /* of a block, which is to stay in L2 */
    SHORTEST = 256,           /* positions of a block that repay reading the weights */
    LONGEST = 1024,           /* and that repay summing a vector's lanes, with six filters' still in L1 */
    FEWEST_FILTERS = 24,      /* that repay copying a block again */
    MOST_PARTS = 16,          /* of a weight's gradient, each from some blocks; the same for any thread count */
    PARTS_BYTES = 4 << 20,
    PRODUCTS_PER_BYTE = 2, /* multiplications that take as long as a byte of a copy's traffic */
};

enum { IMAGES, ROWS, COLUMNS };

/* Tap k reads plane k % planes, from k / planes * shift on. */
typedef struct {
    pc_sweep sweep;
    int64_t planes, shift, extent;
} axis_plan;

typedef struct {
    const pc_layout *images, *sums; /* the sums are the result, or its gradient */
    float *weights;                 /* or the parts of their gradient */
    const float *bias;              /* null on the way back */
    int64_t groups, channels, filters, taps; /* the last three of one group */
    pc_grid grid;                            /* of the windows */
    axis_plan axes[3];
    int64_t length, pitch; /* of the run, and from plane to plane */
    int64_t parts, slices; /* of the blocks and of the filters: a task is one of each, in one group */
    atomic_int *failed;
} job;

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* Where the margin would be a third of the work, and copying costs less than that, each tap gets its own plane. */
static axis_plan plan_axis(pc_sweep sweep, int64_t windows, int64_t filters)
{
    int64_t divisor = common_divisor(sweep.step, sweep.gap), planes = pc_min(sweep.size, sweep.step / divisor);
    int64_t shift = sweep.gap / divisor, margin = (sweep.size - 1) / planes * shift;
    if (filters >= FEWEST_FILTERS ? 2 * margin > windows : margin >= sweep.size * windows - windows)
        planes = sweep.size, margin = 0;
    return (axis_plan){sweep, planes, shift, windows + margin};
}

static int64_t even_block(int64_t side, int64_t most)
{
    return pc_divide_up(side, pc_divide_up(side, pc_max(most, 1)));
}

/* Returns 0 if no memory could hold the planes. */
static int plan(job *work, const pc_layout *weights, const double *settings, int64_t shortest)
{
    const int64_t *shape = work->sums->shape;
    int64_t *block = work->grid.block;
    work->channels = weights->shape[1];
    work->groups = work->images->shape[1] / work->channels;
    work->filters = shape[1] / work->groups;
    work->taps = pc_product(3, weights->shape + 1);
    work->grid.ndim = 3;
    memcpy(work->grid.shape, (int64_t[]){shape[0], shape[2], shape[3]}, 3 * sizeof(int64_t));
    pc_sweep down = pc_sweep_of(settings, 0), across = pc_sweep_of(settings, 1);
    int64_t planes = work->channels * pc_min(down.size, down.step) * pc_min(across.size, across.step);
    int64_t room = pc_max(shortest, pc_min(LONGEST, PLANES_BYTES / sizeof(float) / planes));
    /* A block has several rows if there are, or most of its planes would be margin. */
    block[COLUMNS] = even_block(shape[3], room / pc_min(shape[2], 4));
    block[ROWS] = even_block(shape[2], room / block[COLUMNS]);
    block[IMAGES] = even_block(shape[0], room / block[COLUMNS] / block[ROWS]);
    axis_plan *rows = work->axes + ROWS, *columns = work->axes + COLUMNS;
    *rows = plan_axis(down, block[ROWS], work->filters);
    *columns = plan_axis(across, block[COLUMNS], work->filters);
    if ((double)rows->extent * columns->extent * block[IMAGES] * work->taps > 0x1p50)
        return 0;
    work->length = block[IMAGES] * rows->extent * columns->extent;
    work->pitch = (pc_divide_up(work->length + PC_RUN, 16) | 1) * 16; /* odd, so that planes share no cache sets */
    return 1;
}

/* The positions from the first window of a block to its last, in whole runs. */
static int64_t run_length(const job *work, const int64_t *corner)
{
    int64_t last = 0;
    for (int axis = IMAGES; axis <= COLUMNS; axis++)
        last = last * work->axes[axis].extent + pc_block_extent(&work->grid, corner, axis) - 1;
    return pc_divide_up(last + 1, PC_RUN) * PC_RUN;
}

static void list_offsets(const job *work, int64_t *offsets)
{
    const axis_plan *rows = work->axes + ROWS, *columns = work->axes + COLUMNS;
    int64_t area = rows->sweep.size * columns->sweep.size;
    for (int64_t tap = 0; tap < area; tap++) {
        int64_t row = tap / columns->sweep.size, column = tap % columns->sweep.size;
        offsets[tap] = (row % rows->planes * columns->planes + column % columns->planes) * work->pitch +
                       row / rows->planes * rows->shift * columns->extent + column / columns->planes * columns->shift;
    }
    for (int64_t tap = area; tap < work->taps; tap++)
        offsets[tap] = offsets[tap - area] + rows->planes * columns->planes * work->pitch;
}

/* The part of a plane that lies in the image, along one axis: from `first` in the plane and `source` in the image. */
typedef struct {
    int64_t first, count, source;
} span;

static span span_of(const job *work, const int64_t *corner, int axis, int64_t plane)
{
    const axis_plan *along = work->axes + axis;
    int64_t step = along->sweep.step, side = work->images->shape[axis + 1];
    int64_t start = corner[axis] * step + plane * along->sweep.gap - along->sweep.before;
    int64_t first = start < 0 ? pc_divide_up(-start, step) : 0;
    int64_t end = start < side ? pc_divide_up(side - start, step) : 0;
    return (span){first, pc_min(end, along->extent) - first, start + first * step};
}

static float *element(const pc_layout *tensor, int64_t image, int64_t channel, int64_t row, int64_t column)
{
    const int64_t *strides = tensor->strides;
    return (float *)(tensor->data + image * strides[0] + channel * strides[1] + row * strides[2] + column * strides[3]);
}

static void fill_planes(const job *work, const int64_t *corner, int64_t group, float *planes)
{
    const axis_plan *rows = work->axes + ROWS, *columns = work->axes + COLUMNS;
    int64_t each = rows->planes * columns->planes, width = columns->extent;
    const pc_layer_kernels *kernels = pc_kernels()->layers;
    memset(planes, 0, (size_t)(work->channels * each * work->pitch) * sizeof(float));
    for (int64_t plane = 0; plane < each; plane++) {
        span down = span_of(work, corner, ROWS, plane / columns->planes);
        span across = span_of(work, corner, COLUMNS, plane % columns->planes);
        pc_rows to = {NULL, 1, width}, from = {NULL, columns->sweep.step, rows->sweep.step * work->images->shape[3]};
        int64_t images = down.count > 0 && across.count > 0 ? pc_block_extent(&work->grid, corner, IMAGES) : 0;
        for (int64_t image = 0; image < images; image++) {
            for (int64_t channel = 0; channel < work->channels; channel++) {
                to.data = planes + (channel * each + plane) * work->pitch +
                          (image * rows->extent + down.first) * width + across.first;
                from.data = element(work->images, corner[IMAGES] + image, group * work->channels + channel, down.source,
                                    across.source);
                kernels->copy_rows(to, from, down.count, across.count);
            }
        }
    }
}

/* Between a filter's run and its block of the sums: to the result, or from its gradient. */
static void move_sums(const job *work, const int64_t *corner, int64_t filter, float *run)
{
    const int64_t *strides = work->sums->strides, size = sizeof(float);
    pc_rows flat = {run, 1, work->axes[COLUMNS].extent}, block = {NULL, strides[3] / size, strides[2] / size};
    const pc_layer_kernels *kernels = pc_kernels()->layers;
    for (int64_t image = 0; image < pc_block_extent(&work->grid, corner, IMAGES); image++) {
        block.data = element(work->sums, corner[IMAGES] + image, filter, corner[ROWS], corner[COLUMNS]);
        kernels->copy_rows(work->bias ? block : flat, work->bias ? flat : block,
                           pc_block_extent(&work->grid, corner, ROWS), pc_block_extent(&work->grid, corner, COLUMNS));
        flat.data += work->axes[ROWS].extent * flat.pitch;
    }
}

static void run_task(const job *work, int64_t task, float *planes, float *runs, const int64_t *offsets)
{
    const pc_layer_kernels *kernels = pc_kernels()->layers;
    int64_t slice = task % work->slices, group = task / work->slices % work->groups;
    int64_t part = task / work->slices / work->groups, blocks = pc_count_blocks(&work->grid, 0), corner[3];
    int64_t first = group * work->filters + slice * work->filters / work->slices;
    int64_t end = group * work->filters + (slice + 1) * work->filters / work->slices;
    float *weights = work->weights + (work->bias ? 0 : part * work->groups * work->filters * work->taps);
    if (!work->bias)
        memset(weights + first * work->taps, 0, (size_t)((end - first) * work->taps) * sizeof(float));
    for (int64_t block = part * blocks / work->parts; block < (part + 1) * blocks / work->parts; block++) {
        pc_seek_block(&work->grid, corner, block);
        fill_planes(work, corner, group, planes);
        int64_t length = run_length(work, corner);
        if (!work->bias)
            memset(runs, 0, (size_t)(pc_min(PC_MOST_FILTERS, end - first) * length) * sizeof(float));
        for (int64_t filter = first; filter < end; filter += PC_MOST_FILTERS) {
            int count = (int)pc_min(PC_MOST_FILTERS, end - filter);
            float *own = weights + filter * work->taps;
            if (work->bias)
                kernels->correlate(runs, own, work->bias + filter, count, planes, offsets, work->taps, length);
            for (int k = 0; k < count; k++)
                move_sums(work, corner, filter + k, runs + k * length);
            if (!work->bias)
                kernels->correlate_back(own, runs, count, planes, offsets, work->taps, length);
        }
    }
}

static void run_tasks(const void *context, int64_t first, int64_t end)
{
    const job *work = context;
    int64_t planes = work->channels * work->axes[ROWS].planes * work->axes[COLUMNS].planes;
    int64_t floats = (planes + PC_MOST_FILTERS) * work->pitch;
    int64_t bytes = floats * sizeof(float) + work->taps * sizeof(int64_t);
    pc_workspace *workspace = bytes <= PC_STAGE_ROOM ? pc_get_workspace() : NULL;
    char *memory = workspace ? pc_borrow(workspace, bytes) : malloc((size_t)bytes + 63);
    if (!memory) {
        *work->failed = 1;
        return;
    }
    float *start = (float *)(memory + (-(uintptr_t)memory & 63));
    list_offsets(work, (int64_t *)(start + floats));
    for (int64_t task = first; task < end; task++)
        run_task(work, task, start, start + planes * work->pitch, (int64_t *)(start + floats));
    workspace ? pc_give_back(workspace, memory) : free(memory);
}

static int run(job *work)
{
    atomic_int failed = 0;
    double products = (double)pc_product(4, work->sums->shape) * work->taps;
    double elements = (double)pc_product(4, work->images->shape) + pc_product(4, work->sums->shape);
    double traffic = products / PRODUCTS_PER_BYTE + sizeof(float) * elements;
    int64_t chunks = pc_chunks_for(traffic < 0x1p30 ? (int64_t)traffic : 1 << 30), tasks = work->groups * work->parts;
    int64_t wanted = chunks > 1 ? 2 * pc_min(chunks, pc_get_num_threads()) : 1;
    work->slices = pc_max(1, pc_min(pc_divide_up(wanted, tasks), work->filters / FEWEST_FILTERS));
    work->failed = &failed;
    tasks *= work->slices;
    pc_share_out(tasks, pc_min(tasks, chunks), run_tasks, work);
    return !failed;
}

int pc_convolve(const pc_layout *operands, const double *settings)
{
    job work = {operands + 1, operands, (float *)operands[2].data, .bias = (const float *)operands[3].data};
    if (!plan(&work, operands + 2, settings, SHORTEST))
        return 0;
    work.parts = pc_count_blocks(&work.grid, 0);
    return run(&work);
}

int pc_convolve_weight(const pc_layout *operands, const double *settings)
{
    job work = {operands + 1, operands + 2, .bias = NULL};
    if (!plan(&work, operands, settings, LONGEST))
        return 0;
    float *result = (float *)operands[0].data;
    int64_t size = pc_product(4, operands[0].shape), most = pc_min(MOST_PARTS, PARTS_BYTES / sizeof(float) / size);
    work.parts = pc_max(1, pc_min(most / work.groups, pc_count_blocks(&work.grid, 0)));
    work.weights = work.parts == 1 ? result : malloc((size_t)(work.parts * size) * sizeof(float));
    int done = work.weights && run(&work);
    for (int64_t part = 1; done && part < work.parts; part++)
        for (int64_t k = 0; k < size; k++)
            result[k] = (part == 1 ? work.weights : result)[k] + work.weights[part * size + k];
    if (work.parts > 1)
        free(work.weights);
    return done;
}
