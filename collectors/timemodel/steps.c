/* Turns a window's events into steps, and finds what each needs: its producers, its iteration, and its line. */
#include <stdlib.h>

#include "model.h"

enum { TABLE_BITS = 13, TABLE_SIZE = 1 << TABLE_BITS, GRAIN_BYTES = 4, DIVISOR_BITS = 9 };
/* A prefetcher follows a stream only while its lines are asked for within so many misses of each other. */
enum { STREAM_MISSES = 128 };

struct linker {
    struct step *steps;
    const struct operation *operations;
    int32_t count, misses, writers[REGISTERS];
    struct grain {
        uint64_t number;
        int32_t store;
    } grains[TABLE_SIZE];
    struct line {
        uint64_t number, used;
        int32_t fill, misses, is_dirty;
    } lines[TABLE_SIZE];
    uint64_t divisors[1 << DIVISOR_BITS];
    struct seen {
        uint64_t address;
        int64_t stride;
        int32_t step;
    } places[];
};

/* The latest store to any of the step's bytes. A store becomes that for later steps. */
static void follow_stores(struct linker *linker, struct step *step, uint64_t address, int bytes, int stores) {
    for (uint64_t number = address / GRAIN_BYTES; number <= (address + bytes - 1) / GRAIN_BYTES; number++) {
        struct grain *grain = &linker->grains[(number + hash_of(number >> 8, TABLE_BITS)) % TABLE_SIZE];
        if (stores) {
            *grain = (struct grain){number, step - linker->steps};
        } else if (grain->number == number && grain->store > step->store) {
            const struct step *store = &linker->steps[grain->store];
            int is_apart = store->address + store->bytes <= address || address + bytes <= store->address;
            if (!is_apart || store->bytes >= GRAIN_BYTES) step->store = grain->store;
        }
    }
}

static struct line *line_at(struct linker *linker, uint64_t number) {
    return &linker->lines[hash_of(number, TABLE_BITS)];
}

static int is_in_stream(struct linker *linker, uint64_t number) {
    for (int distance = -2; distance <= 2; distance++) {
        const struct line *line = line_at(linker, number + distance);
        if (distance && line->number == number + distance && linker->misses - line->misses <= STREAM_MISSES) return 1;
    }
    return 0;
}

static void follow_line(struct linker *linker, struct step *step) {
    uint64_t number = (step->address + step->bytes - 1) / LINE_BYTES;
    struct line *line = line_at(linker, number);
    if (step->level) {
        step->flags |= is_in_stream(linker, number) ? IS_SEQUENTIAL : 0;
        *line = (struct line){number, 0, step - linker->steps, linker->misses++};
    }
    if (line->number != number) return;
    int offset = step->address / LINE_BYTES == number ? step->address % LINE_BYTES : 0;
    line->used |= (step->bytes >= LINE_BYTES ? ~0ul : (1ul << step->bytes) - 1) << offset;
    linker->steps[step->filled_by = line->fill].used_bytes = __builtin_popcountl(line->used);
    if (step->flags & IS_STORE && !line->is_dirty) step->flags |= IS_DIRTIES, line->is_dirty = 1;
}

static void take_access(struct linker *linker, struct step *step, const struct event *event) {
    struct seen *seen = &linker->places[linker->operations[step->operation].place];
    int64_t stride = event->address - seen->address;
    step->address = event->address;
    step->bytes = event->number;
    step->age = event->age;
    step->level = event->flags / EVENT_LEVEL % LEVELS;
    step->flags |= (event->flags & EVENT_WALK ? IS_WALK : 0) | (event->flags & EVENT_FAR_PAGE ? IS_FAR_PAGE : 0) |
                   (event->flags & EVENT_STREAMS ? IS_STREAMS : 0) |
                   (stride && stride == seen->stride ? IS_STRIDED : 0) | (stride == step->bytes ? IS_CONSECUTIVE : 0);
    if (stride) seen->stride = stride, seen->address = event->address;
    follow_line(linker, step);
    if (!(step->flags & IS_LOAD)) return;
    follow_stores(linker, step, step->address, step->bytes, 0);
    const struct step *store = &linker->steps[step->store];
    int is_within = store->address <= step->address && step->address + step->bytes <= store->address + store->bytes;
    if (step->store && !is_within && store->bytes && step - store < RECENT_STEPS) step->flags |= IS_BLOCKED;
}

/* Two values are the same if they come from one step, or from one place in memory with no store between. */
static uint64_t value_of(const struct step *steps, int32_t index, int register_number, int is_loaded) {
    for (; index; is_loaded = 0) {
        const struct step *step = &steps[index];
        if (!is_loaded && step->kind != KIND_MOVE) return index;
        if (step->flags & IS_LOAD && !step->store) return step->address;
        index = step->flags & IS_LOAD ? step->store : step->sources[0];
    }
    return -(uint64_t)register_number - 1;
}

static void note_divisor(struct linker *linker, struct step *step) {
    int is_loaded = (step->flags & IS_LOAD) != 0;
    uint64_t value = value_of(linker->steps, is_loaded ? step - linker->steps : step->sources[0],
                              linker->operations[step->operation].sources[0], is_loaded);
    uint64_t *known = &linker->divisors[hash_of(value, DIVISOR_BITS)];
    if (*known == value) step->flags |= IS_KNOWN_DIVISOR;
    *known = value;
}

static struct step *add_step(struct linker *linker, int32_t number) {
    const struct operation *operation = &linker->operations[number];
    struct step *step = &linker->steps[linker->count++];
    *step =
        (struct step){.operation = number, .flags = operation->flags, .cost = operation->cost, .kind = operation->kind};
    for (int i = 0; i < SOURCES; i++) step->sources[i] = linker->writers[operation->sources[i]];
    for (int i = 0; i < ADDRESSING; i++) step->addressing[i] = linker->writers[operation->addressing[i]];
    return step;
}

/* Returns the event after those of its accesses. Each lane of a gather is a step. */
static const struct event *run(struct linker *linker, int32_t number, const struct event *next, const struct event *end,
                               int32_t room) {
    const struct operation *operation = &linker->operations[number];
    struct step *step = add_step(linker, number);
    for (int i = 0; i < operation->accesses && next < end && !(next->flags & EVENT_BLOCK); i++, next++) {
        if (!next->number) continue;
        if (!i) take_access(linker, step, next);
        if (step->flags & IS_STORE && i + 1 == operation->accesses)
            follow_stores(linker, step, next->address, next->number, 1);
    }
    for (; next < end && next->flags & EVENT_FURTHER_LANE && linker->count < room; next++) {
        step = add_step(linker, number);
        step->flags |= IS_FURTHER_LANE;
        take_access(linker, step, next);
    }
    if (operation->kind == KIND_DIVIDE || operation->kind == KIND_INTEGER_DIVIDE) note_divisor(linker, step);
    for (int i = 0; i < RESULTS && operation->results[i]; i++)
        linker->writers[operation->results[i]] = step - linker->steps;
    return next;
}

/* An iteration begins at the loop's header, or where an instruction of the loop comes again. What the loop calls
 * belongs to its iteration, up to a loop of the callee's own. */
static void find_iterations(struct linker *linker) {
    int32_t loop = -1, function = -1, iteration = 0, run = 0, number = 0, is_at_work = 0;
    struct step *steps = linker->steps;
    for (int32_t index = 1; index < linker->count; index++) {
        const struct operation *operation = &linker->operations[steps[index].operation];
        struct seen *seen = &linker->places[operation->place];
        if (operation->loop != loop && (operation->loop >= 0 || operation->function == function)) {
            loop = operation->loop, function = operation->function;
            iteration = run = loop >= 0 ? index : 0, number = is_at_work = 0;
        } else if (loop >= 0 && operation->loop == loop && !(steps[index].flags & IS_FURTHER_LANE) &&
                   (seen->step >= iteration || (operation->flags & IS_HEADER && is_at_work))) {
            iteration = index, number++;
        }
        is_at_work |= steps[index].kind != KIND_MOVE || steps[index].bytes; /* Padding may come before the header. */
        seen->step = index;
        steps[index].iteration = iteration, steps[index].run = run, steps[index].number = number;
        steps[run].trips = number + 1;
    }
    for (int32_t index = 1; index < linker->count; index++) steps[index].trips = steps[steps[index].run].trips;
}

int32_t link_steps(const struct event *events, int32_t event_count, const struct operation *operations, int32_t places,
                   struct step *steps, int32_t room) {
    struct linker *linker = calloc(1, sizeof *linker + places * sizeof(struct seen));
    if (!linker) return 0;
    linker->steps = steps, linker->operations = operations, linker->count = 1;
    steps[0] = (struct step){0};
    for (const struct event *next = events, *end = events + event_count; next < end;) {
        const struct event *block = next++;
        if (!(block->flags & EVENT_BLOCK)) continue;
        struct step *before = &steps[linker->count - 1];
        if (before > steps && block->flags & EVENT_MISPREDICTED) before->flags |= IS_MISPREDICTED;
        if (before > steps && block->flags & EVENT_JUMPED) before->flags |= IS_TAKEN;
        for (int32_t number = block->number; linker->count < room; number++) {
            struct step *last = &steps[linker->count - 1];
            next = run(linker, number, next, end, room);
            if (!(last->flags & IS_TAKEN) && operations[last->operation].line != operations[number].line)
                last[1].flags |= IS_NEW_LINE;
            if (operations[number].is_last) break;
        }
    }
    find_iterations(linker);
    int32_t count = linker->count;
    free(linker);
    return count;
}
