/* Rewrites a window's steps: as an ideal core would run them, or as they would be after a remedy. */
#include <stddef.h>
#include <string.h>

#include "model.h"

enum {
    TLB_FLAGS = IS_WALK | IS_FAR_PAGE,
    ACCESS_FLAGS = IS_LOAD | IS_STORE,
    STREAM_FLAGS = IS_SEQUENTIAL | IS_STRIDED
};
/* What takes a branch's place: a select, and some of the work of the way that was not taken. */
enum { BRANCHLESS_SLOTS = 4 };
/* That covers a way of so many steps. The two ways must meet again within the second figure. */
enum { SHORT_WAY = 8, LONGEST_WAY = 64, DIVIDE_SLOTS = 24 };
/* Each time that a vector loop is entered it checks its count and its pointers, and at the end sums its lanes. */
enum { VECTOR_ENTRY_SLOTS = 16 };
/* A predictor foresees the end of a loop that always makes so many trips. */
enum { FORESEEN_TRIPS = 100 };
/* A branch is worth a select if one in so many of its executions is mispredicted. */
enum { OFTEN = 20 };
enum { TALLY_BITS = 9, BODY_BITS = 11 };

static void drop(struct step *step) {
    step->flags |= IS_DROPPED;
    step->flags &= ~(IS_TAKEN | IS_MISPREDICTED | IS_BLOCKED);
}

static void serve_from(struct step *step, int level) {
    if (step->level > level) step->level = level;
}

/* A line that came in only a little before would still be there, if any line could go anywhere. */
static void end_conflicts(struct step *step, const struct core *core) {
    for (int level = 1; level >= 0; level--)
        if (step->age < core->cached_lines[level]) serve_from(step, level);
}

static void idealise(struct step *step, const struct core *core, uint32_t changes) {
    if (changes & CHANGE_NO_MISPREDICTIONS) step->flags &= ~IS_MISPREDICTED;
    if (changes & CHANGE_NO_TLB_MISSES) step->flags &= ~TLB_FLAGS;
    if (changes & CHANGE_NO_CONFLICTS) end_conflicts(step, core);
    if (changes & CHANGE_NO_LATENCY) step->flags |= IS_SEQUENTIAL;
    if (changes & CHANGE_NO_DRAM) serve_from(step, 2), step->flags &= ~IS_STREAMS;
    if (changes & CHANGE_NO_L3) serve_from(step, 1);
    if (changes & CHANGE_NO_L2) serve_from(step, 0);
    if (changes & CHANGE_PREFETCHED && step->level && !(step->flags & (IS_CHASED | IS_SEQUENTIAL)))
        step->flags |= IS_PREFETCHED, step->cost.slots += 2;
    if (changes & CHANGE_REGROUPED && step->flags & IS_MOVABLE) step->cost = (struct cost){.slots = 1};
    int is_call = step->kind == KIND_CALL || step->kind == KIND_RETURN || step->kind == KIND_SAVE;
    if (changes & CHANGE_INLINED && is_call && !(step->flags & IS_MISPREDICTED)) drop(step);
    int is_replaced = changes & CHANGE_NO_DIVIDES || (changes & CHANGE_RECIPROCALS && step->flags & IS_KNOWN_DIVISOR);
    if (is_replaced && (step->kind == KIND_DIVIDE || step->kind == KIND_ROOT)) step->cost = core->multiply;
    if (is_replaced && step->kind == KIND_INTEGER_DIVIDE) step->cost = core->integer_multiply;
}

static void cut_before(struct step *step, int32_t from, int32_t to) {
    int32_t *needs[] = {step->sources,    step->sources + 1,    step->sources + 2, step->sources + 3,
                        step->addressing, step->addressing + 1, &step->store};
    for (size_t i = 0; i < sizeof needs / sizeof *needs; i++)
        if (from <= *needs[i] && *needs[i] < to) *needs[i] = 0;
}

struct branch {
    int32_t wrong, all, starts[2], meeting; /* The last is a place. */
    int slots[2], is_replaced, stays;
    uint8_t writes[2][REGISTERS]; /* What each way does to them. */
};

enum { COUNTS = 1, SETS = 2 };

/* A compiler may copy the step of a loop's counter into both ways, and that needs no select. */
static int is_selected(const struct branch *branch, int number) {
    const int first = branch->writes[0][number], second = branch->writes[1][number];
    return number && (first | second) && !(first == COUNTS && second == COUNTS);
}

/* Follows two executions of a branch that went different ways, and measures each up to where they meet. Returns 0 if
 * they do not, or if either makes a call. */
static int measure_ways(const struct step *steps, int32_t count, const struct operation *operations,
                        struct branch *branch) {
    const int32_t *starts = branch->starts;
    for (int total = 2; total <= 2 * LONGEST_WAY; total++)
        for (int first = 1; first < total; first++) {
            const int32_t ends[2] = {starts[0] + first, starts[1] + total - first};
            if (ends[0] >= count || ends[1] >= count) continue;
            if (steps[ends[0]].number - steps[starts[0]].number != steps[ends[1]].number - steps[starts[1]].number)
                continue; /* One is a whole iteration ahead. */
            branch->meeting = operations[steps[ends[0]].operation].place;
            if (branch->meeting != operations[steps[ends[1]].operation].place) continue;
            for (int way = 0; way < 2; way++)
                for (const struct step *step = steps + starts[way] + 1; step < steps + ends[way]; step++) {
                    if (step->kind == KIND_CALL) return 0;
                    branch->slots[way] += step->cost.unit == UNIT_DIVIDE ? DIVIDE_SLOTS : 1;
                    const struct operation *own = &operations[step->operation];
                    int counts = step->kind == KIND_INTEGER_ADD && own->sources[0] == own->results[0];
                    for (int i = 0; i < RESULTS; i++) branch->writes[way][own->results[i]] |= counts ? COUNTS : SETS;
                }
            return 1;
        }
    return 0;
}

static void find_branches(const struct step *steps, int32_t count, const struct operation *operations,
                          struct branch *branches) {
    for (const struct step *step = steps + 1; step < steps + count; step++) {
        struct branch *branch = &branches[hash_of(operations[step->operation].place, TALLY_BITS)];
        if (step->kind != KIND_BRANCH || step->flags & IS_EXIT) continue;
        int32_t *start = &branch->starts[(step->flags & IS_TAKEN) != 0];
        branch->all++, branch->wrong += (step->flags & IS_MISPREDICTED) != 0;
        if (!*start) *start = step - steps;
    }
    for (struct branch *branch = branches; branch < branches + (1 << TALLY_BITS); branch++)
        if (OFTEN * branch->wrong > branch->all && branch->starts[0] && branch->starts[1])
            branch->is_replaced = measure_ways(steps, count, operations, branch), branch->stays = !branch->is_replaced;
}

/* What a select chooses is there only once its condition is, whichever way the branch went. */
static void wait_for_selects(struct step *step, const struct operation *operation, int32_t selects[REGISTERS]) {
    for (int i = 0; i < SOURCES; i++)
        if (selects[operation->sources[i]] > step->sources[i]) step->sources[i] = selects[operation->sources[i]];
    for (int i = 0; i < ADDRESSING; i++)
        if (selects[operation->addressing[i]] > step->addressing[i])
            step->addressing[i] = selects[operation->addressing[i]];
    for (int i = 0; i < RESULTS; i++) selects[operation->results[i]] = 0;
}

/* Each execution of a branch that is often mispredicted pays for the select, and for the way that it did not go. No
 * select ends a loop. */
static void remove_branches(struct step *steps, int32_t count, const struct operation *operations) {
    struct branch branches[1 << TALLY_BITS] = {0};
    const struct branch *open = NULL;
    int32_t selects[REGISTERS] = {0}, select = 0;
    find_branches(steps, count, operations, branches);
    for (struct step *step = steps + 1; step < steps + count; step++) {
        const struct operation *operation = &operations[step->operation];
        if (open && (operation->place == open->meeting || step - steps > select + 2 * LONGEST_WAY)) {
            for (int i = 0; i < REGISTERS; i++) selects[i] = is_selected(open, i) ? select : selects[i];
            open = NULL;
        }
        wait_for_selects(step, operation, selects);
        if (open && is_selected(open, operation->results[0])) step->sources[SOURCES - 1] = select;
        const struct branch *branch = &branches[hash_of(operation->place, TALLY_BITS)];
        if (step->kind == KIND_BRANCH && (branch->stays || step->flags & IS_EXIT)) continue;
        step->flags &= ~IS_MISPREDICTED;
        if (step->kind != KIND_BRANCH || !branch->is_replaced) continue;
        int more = branch->slots[!(step->flags & IS_TAKEN)] - SHORT_WAY;
        step->cost.slots = BRANCHLESS_SLOTS + (more < 0 ? 0 : more < 2 * LONGEST_WAY ? more : 2 * LONGEST_WAY);
        open = branch, select = step - steps;
    }
}

static int is_wasteful(const struct step *step) { return step->level && 2 * step->used_bytes <= LINE_BYTES; }

/* The bytes that were used now fill whole lines, in order. A walk down columns fetches each line from afar only once,
 * and that stays: so the lines that are left come from the outermost levels. */
static void pack(struct step *steps, int32_t count, const struct operation *operations) {
    struct tally {
        float lines, misses[LEVELS], owed;
    } tallies[1 << TALLY_BITS] = {0};
    for (struct step *step = steps + 1; step < steps + count; step++) {
        struct tally *tally = &tallies[hash_of(operations[step->operation].place, TALLY_BITS)];
        if (is_wasteful(step)) tally->lines += (float)step->used_bytes / LINE_BYTES, tally->misses[step->level]++;
    }
    for (struct step *step = steps + 1; step < steps + count; step++) {
        struct tally *tally = &tallies[hash_of(operations[step->operation].place, TALLY_BITS)];
        step->flags &= ~IS_ONE_LANE;
        if (step->flags & IS_CHASED) step->addressing[0] = step->addressing[1] = 0;
        if (!is_wasteful(step)) continue;
        float left = tally->lines;
        for (int level = DRAM; level > step->level; level--) left -= tally->misses[level];
        tally->owed += left <= 0 ? 0 : left >= tally->misses[step->level] ? 1 : left / tally->misses[step->level];
        step->flags = (step->flags & ~TLB_FLAGS) | IS_SEQUENTIAL;
        step->level = tally->owed >= 1 ? step->level : 0;
        tally->owed -= tally->owed >= 1;
    }
}

/* An FMA would lengthen a sum's chain, so gcc keeps it out, but for the widest vectors. */
static int stays_unfused(const struct step *steps, const struct step *sum, const struct operation *operations) {
    const struct operation *own = &operations[sum->operation];
    for (int i = 0; i < SOURCES; i++)
        if (sum->sources[i] && operations[steps[sum->sources[i]].operation].place == own->place)
            return own->lanes * own->vector_bytes < LINE_BYTES;
    return 0;
}

/* A product that only one sum uses. Until the end, `age` counts the uses of a multiply. */
static void fuse(struct step *steps, int32_t count, const struct operation *operations, const struct core *core,
                 int is_interleaved) {
    for (struct step *step = steps; step < steps + count; step++)
        if (step->kind == KIND_MULTIPLY) step->age = 0;
    for (struct step *step = steps + 1; step < steps + count; step++)
        for (int i = 0; i < SOURCES; i++)
            if (steps[step->sources[i]].kind == KIND_MULTIPLY) steps[step->sources[i]].age++;
    for (struct step *step = steps + 1; step < steps + count; step++) {
        if (step->kind == KIND_ADD && !is_interleaved && stays_unfused(steps, step, operations)) continue;
        for (int i = 0; step->kind == KIND_ADD && i < SOURCES; i++) {
            struct step *product = &steps[step->sources[i]];
            if (product->kind != KIND_MULTIPLY || product->age != 1) continue;
            product->cost = (struct cost){.slots = product->flags & step->flags & IS_LOAD ? 1 : 0};
            step->cost = (struct cost){core->fma.latency, core->fma.unit, step->cost.busy, 1};
            step->kind = KIND_FMA;
        }
    }
}

static void keep_in_register(struct step *step) {
    step->flags &= ~ACCESS_FLAGS;
    step->sources[SOURCES - 1] = step->store;
}

/* Variables live in registers, and so need no copies. */
static void optimise(struct step *step) {
    int is_variable = step->flags & IS_IN_FRAME, is_copy = step->kind == KIND_MOVE && !(step->flags & ACCESS_FLAGS);
    if (step->kind == KIND_MOVE && (is_variable || is_copy)) drop(step);
    if (is_variable && !(step->flags & IS_DROPPED)) keep_in_register(step);
}

/* How many iterations share a vector with this step's. Those left over at a loop's end get half a vector or, after
 * an interleaved loop, none; unless the window cut the loop short. */
static int lanes_of(const struct step *step, const struct operation *operation, int is_interleaved, int is_cut) {
    int lanes = operation->lanes, together = is_interleaved ? operation->together : lanes;
    if (is_cut || step->number < step->trips / together * together) return lanes;
    return !is_interleaved && step->number < step->trips / (lanes / 2) * (lanes / 2) ? lanes / 2 : 1;
}

/* A vector may straddle two lines. Where the window did not see the loop begin, one access is taken to be aligned, by
 * a shift of so many elements; it is negative until the first has come. */
static void widen(struct step *step, int lanes, int *shift) {
    step->address -= step->bytes * (step->number % lanes);
    if (step->run == 1 && *shift < 0) *shift = step->address / step->bytes % lanes;
    if (step->run == 1) step->address -= step->bytes * *shift;
    step->bytes *= lanes;
}

/* The last execution in each vector's worth of iterations stands for all, so a vector pays for each way that any of
 * its lanes goes. Branches become selects. */
static void vectorise(struct step *step, const struct core *core, int lanes, int is_last, int *shift) {
    if (step->flags & IS_NEEDS_MASK) step->cost.slots += lanes * core->masked_store * core->width;
    if (step->number + 1 != step->trips) step->flags &= ~IS_MISPREDICTED;
    if (step->flags & IS_ONE_LANE)
        step->cost.slots += (step->flags & ACCESS_FLAGS) != 0;
    else if (!is_last)
        drop(step);
    else if (step->flags & IS_CONSECUTIVE && step->bytes && step->bytes * lanes <= LINE_BYTES)
        widen(step, lanes, shift);
}

/* A vector that a recent store wrote only a part of has to wait until that is in L1. */
static void wait_for_parts(const struct step *steps, struct step *load, int lanes) {
    const struct step *store = &steps[load->store];
    if (!(load->flags & IS_CONSECUTIVE && store->flags & IS_DROPPED) || load->flags & IS_DROPPED) return;
    if (load - store >= RECENT_STEPS * lanes) return;
    for (const struct step *kept = store; kept < load; kept++)
        if (kept->operation == store->operation && !(kept->flags & IS_DROPPED)) {
            load->store = kept - steps, load->flags |= IS_BLOCKED;
            return;
        }
}

/* It loads again what its loop has stored to one element. */
static int is_sum_in_memory(const struct step *step) {
    return step->run && step->store >= step->run &&
           !(step->flags & (IS_CONSECUTIVE | IS_STRIDED | IS_ONE_LANE | IS_IN_FRAME));
}

static void vectorise_loops(struct step *steps, int32_t count, const struct operation *operations,
                            const struct core *core, int is_interleaved) {
    struct met {
        int32_t place, run, first;
    } met[1 << BODY_BITS] = {0};
    int shift = -1;
    for (struct step *step = steps + 1; step < steps + count; step++)
        if (operations[step->operation].lanes > 1 && is_sum_in_memory(step))
            keep_in_register(&steps[step->store]), keep_in_register(step);
    for (struct step *step = steps + count - 1; step > steps; step--) {
        const struct operation *operation = &operations[step->operation];
        if (operation->lanes < 2 || !step->run) continue;
        if (step->number + 1 == step->trips && step->trips < FORESEEN_TRIPS * operation->lanes)
            step->flags &= ~IS_MISPREDICTED;
        int lanes = lanes_of(step, operation, is_interleaved, step->run == 1 || step->run == steps[count - 1].run);
        struct met *later = &met[operation->place % (1 << BODY_BITS)];
        const struct met own = {operation->place, step->run, step->number / lanes * lanes};
        if (lanes > 1) vectorise(step, core, lanes, memcmp(later, &own, sizeof own) != 0, &shift);
        if (lanes == 1) step->cost.slots *= operation->elements;
        *later = own;
    }
    int is_entered = 0;
    for (struct step *step = steps + 1; step < steps + count; step++) {
        wait_for_parts(steps, step, operations[step->operation].lanes);
        is_entered |= step - steps == step->run && operations[step->operation].lanes > 1;
        if (is_entered && !(step->flags & IS_DROPPED)) step->cost.slots += VECTOR_ENTRY_SLOTS, is_entered = 0;
    }
}

static void share_core(struct core *core) {
    core->width /= 2, core->vector_width /= 2, core->taken_branches /= 2;
    core->reorder_buffer /= 2, core->integer_scheduler /= 2, core->vector_scheduler /= 2;
    core->load_queue /= 2, core->store_queue /= 2;
}

void rewrite(struct step *steps, int32_t count, const struct operation *operations, struct core *core,
             uint32_t changes) {
    if (changes & CHANGE_SHARED_CORE) share_core(core);
    if (changes & CHANGE_NO_CONFLICTS) core->same_set = core->same_set_store = 0;
    if (changes & CHANGE_NO_LATENCY) core->exposed_share = 0;
    if (changes & CHANGE_BRANCHLESS) remove_branches(steps, count, operations);
    if (changes & CHANGE_PACKED) pack(steps, count, operations), core->same_set = core->same_set_store = 0;
    for (struct step *step = steps + 1; step < steps + count; step++) {
        idealise(step, core, changes);
        if (changes & CHANGE_OPTIMIZED) optimise(step);
        if (changes & CHANGE_UNCHAINED) cut_before(step, step->run, step->iteration);
        if (changes & CHANGE_NO_DEPENDENCIES) cut_before(step, 0, count);
    }
    const int is_interleaved = (changes & CHANGE_INTERLEAVED) != 0;
    if (changes & CHANGE_FUSED) fuse(steps, count, operations, core, is_interleaved);
    if (changes & CHANGE_VECTORIZED) vectorise_loops(steps, count, operations, core, is_interleaved);
}
