/* Rewrites a window's steps: as an ideal core would run them, or as they would be after a remedy. */
#include <stddef.h>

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
enum { TALLY_BITS = 9 };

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

/* Follows two executions of a branch that went different ways, and gives the slots of each up to where they meet.
 * Returns 0 if they do not, or if either makes a call. */
static int measure_ways(const struct step *steps, int32_t count, const struct operation *operations,
                        const int32_t starts[2], int slots[2]) {
    for (int total = 2; total <= 2 * LONGEST_WAY; total++)
        for (int first = 1; first < total; first++) {
            const int32_t ends[2] = {starts[0] + first, starts[1] + total - first};
            if (ends[0] >= count || ends[1] >= count ||
                operations[steps[ends[0]].operation].place != operations[steps[ends[1]].operation].place)
                continue;
            for (int way = 0; way < 2; way++)
                for (const struct step *step = steps + starts[way] + 1; step < steps + ends[way]; step++) {
                    if (step->kind == KIND_CALL) return 0;
                    slots[way] += step->cost.unit == UNIT_DIVIDE ? DIVIDE_SLOTS : 1;
                }
            return 1;
        }
    return 0;
}

/* Each execution of a branch that is often mispredicted pays for the select, and for the way that it did not go. */
static void remove_branches(struct step *steps, int32_t count, const struct operation *operations) {
    struct branch {
        int32_t wrong, all, starts[2];
        int slots[2], stays;
    } branches[1 << TALLY_BITS] = {0};
    for (struct step *step = steps + 1; step < steps + count; step++) {
        struct branch *branch = &branches[hash_of(operations[step->operation].place, TALLY_BITS)];
        if (step->kind != KIND_BRANCH) continue;
        int32_t *start = &branch->starts[(step->flags & IS_TAKEN) != 0];
        branch->all++, branch->wrong += (step->flags & IS_MISPREDICTED) != 0;
        if (!*start) *start = step - steps;
    }
    for (struct branch *branch = branches; branch < branches + (1 << TALLY_BITS); branch++)
        if (20 * branch->wrong > branch->all && branch->starts[0] && branch->starts[1])
            branch->stays = !measure_ways(steps, count, operations, branch->starts, branch->slots);
    for (struct step *step = steps + 1; step < steps + count; step++) {
        const struct branch *branch = &branches[hash_of(operations[step->operation].place, TALLY_BITS)];
        if (step->kind == KIND_BRANCH && branch->stays) continue;
        int more = branch->slots[!(step->flags & IS_TAKEN)] - SHORT_WAY;
        if (step->kind == KIND_BRANCH && 20 * branch->wrong > branch->all)
            step->cost.slots = BRANCHLESS_SLOTS + (more < 0 ? 0 : more < 2 * LONGEST_WAY ? more : 2 * LONGEST_WAY);
        step->flags &= ~IS_MISPREDICTED;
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

/* A product that only one sum uses. Until the end, `age` counts the uses of a multiply. */
static void fuse(struct step *steps, int32_t count, const struct core *core) {
    for (struct step *step = steps; step < steps + count; step++)
        if (step->kind == KIND_MULTIPLY) step->age = 0;
    for (struct step *step = steps + 1; step < steps + count; step++)
        for (int i = 0; i < SOURCES; i++)
            if (steps[step->sources[i]].kind == KIND_MULTIPLY) steps[step->sources[i]].age++;
    for (struct step *step = steps + 1; step < steps + count; step++) {
        for (int i = 0; step->kind == KIND_ADD && i < SOURCES; i++) {
            struct step *product = &steps[step->sources[i]];
            if (product->kind != KIND_MULTIPLY || product->age != 1) continue;
            product->cost = (struct cost){.slots = product->flags & step->flags & IS_LOAD ? 1 : 0};
            step->cost = (struct cost){core->fma.latency, core->fma.unit, step->cost.busy, 1};
            step->kind = KIND_FMA;
        }
    }
}

/* Variables live in registers, and so need no copies. */
static void optimise(struct step *step) {
    int is_variable = step->flags & IS_IN_FRAME, is_copy = step->kind == KIND_MOVE && !(step->flags & ACCESS_FLAGS);
    if (step->kind == KIND_MOVE && (is_variable || is_copy)) drop(step);
    if (!is_variable || step->flags & IS_DROPPED) return;
    step->flags &= ~ACCESS_FLAGS;
    step->sources[SOURCES - 1] = step->store;
}

/* The last iteration of each vector's worth stands for it. Those left over at the end get half a vector or stay as
 * they are, unless the window cut the loop short. Branches become selects. A vector may straddle two lines, which
 * only a loop that the window saw begin can tell. */
static void vectorise(struct step *step, int lanes, int is_cut) {
    int is_last = step->number + 1 == step->trips;
    if (is_last && step->trips < FORESEEN_TRIPS * lanes) step->flags &= ~IS_MISPREDICTED;
    if (!is_cut && step->number >= step->trips / lanes * lanes) lanes /= 2;
    if (!is_cut && (lanes < 2 || step->number >= step->trips / lanes * lanes)) return;
    if (!is_last) step->flags &= ~IS_MISPREDICTED;
    if (step->flags & IS_ONE_LANE)
        step->cost.slots += (step->flags & ACCESS_FLAGS) != 0;
    else if ((step->number + 1) % lanes)
        drop(step);
    else if (step->flags & IS_CONSECUTIVE && step->run > 1 && step->bytes * lanes <= LINE_BYTES)
        step->address -= step->bytes * (lanes - 1), step->bytes *= lanes;
}

static void vectorise_loops(struct step *steps, int32_t count, const struct operation *operations) {
    int is_entered = 0;
    for (struct step *step = steps + 1; step < steps + count; step++) {
        int lanes = operations[step->operation].lanes;
        if (lanes < 2 || !step->run) continue;
        is_entered |= step - steps == step->run;
        vectorise(step, lanes, step->run == 1 || step->run == steps[count - 1].run);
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
    if (changes & CHANGE_FUSED) fuse(steps, count, core);
    if (changes & CHANGE_VECTORIZED) vectorise_loops(steps, count, operations);
}
