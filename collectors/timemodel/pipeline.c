/* An out-of-order core, in one pass over the steps in their order.
 *
 * A step is dispatched once the front end and the buffers have room. It starts at the latest of that, its sources, its
 * data and a free unit, and it retires in order. After a mispredicted branch, the front end starts again a fixed time
 * after the branch has run.
 */
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { CYCLES = 1 << 10, QUEUE = 1 << 10, SETS = 256 };

/* The steps that wait to start, as a heap of the times at which they do. */
struct scheduler {
    int32_t count, starts[QUEUE];
};

struct pipeline {
    struct core core;
    double slot, vector_slot; /* The time of one. */
    double dispatch, vector_dispatch, taken, retired, committed;
    /* When each is next free. They are taken in the order of dispatch, so a load that waits holds up no other. */
    double lines, walkers, sets[SETS];
    struct scheduler schedulers[2];
    uint32_t steps, loads, stores;
    double retirements[QUEUE], load_ends[QUEUE], store_ends[QUEUE];
    /* A ring of the next cycles, and for each unit a stretch of them in which it is known to be full. */
    struct cycle {
        int32_t number;
        uint8_t used[UNITS];
    } cycles[CYCLES];
    struct stretch {
        int32_t from, to;
    } full[UNITS];
    struct times {
        int32_t ready, line;
    } times[];
};

static inline double later(double a, double b) { return a > b ? a : b; }
static inline int32_t latest(int32_t a, int32_t b) { return a > b ? a : b; }

/* Returns the cycle in which the step starts. */
static inline int32_t claim(struct pipeline *p, int unit, int32_t from, int busy) {
    struct stretch *full = &p->full[unit];
    int32_t at = from;
    for (int left = busy;; at++) {
        if (full->from <= at && at < full->to) at = full->to;
        struct cycle *cycle = &p->cycles[(uint32_t)at % CYCLES];
        if (cycle->number != at) *cycle = (struct cycle){at};
        while (left && cycle->used[unit] < p->core.units[unit]) cycle->used[unit]++, left--;
        if (!left) break;
    }
    if (at > from) *full = (struct stretch){full->from <= from && from <= full->to ? full->from : from, at};
    return busy == 1 ? at : latest(from, at - (busy - 1) / p->core.units[unit]);
}

static int32_t take_earliest(struct scheduler *scheduler) {
    int32_t *starts = scheduler->starts, earliest = starts[0], last = starts[--scheduler->count], at = 0;
    for (int32_t child; (child = 2 * at + 1) < scheduler->count; at = child) {
        child += child + 1 < scheduler->count && starts[child + 1] < starts[child];
        if (last <= starts[child]) break;
        starts[at] = starts[child];
    }
    starts[at] = last;
    return earliest;
}

static void add_waiting(struct scheduler *scheduler, int32_t start) {
    int32_t at = scheduler->count++;
    for (; at && scheduler->starts[(at - 1) / 2] > start; at = (at - 1) / 2)
        scheduler->starts[at] = scheduler->starts[(at - 1) / 2];
    scheduler->starts[at] = start;
}

static inline double queue_room(const double *ends, uint32_t count, uint32_t size) {
    return count >= size ? ends[(count - size) % QUEUE] : 0;
}

/* What the front end needs to go on from a jump's target. */
static inline double redirection(const struct core *core, const struct step *step) {
    if (step->flags & IS_INDIRECT) return core->indirect;
    return step->kind == KIND_CALL || step->kind == KIND_RETURN ? core->call : 1 / core->taken_branches;
}

static inline void dispatch(struct pipeline *p, const struct step *step) {
    const struct core *core = &p->core;
    int is_vector = (step->flags & IS_VECTOR) != 0;
    double at =
        later(p->dispatch + step->cost.slots * p->slot, queue_room(p->retirements, p->steps, core->reorder_buffer));
    if (is_vector && step->cost.slots) at = p->vector_dispatch = later(at, p->vector_dispatch + p->vector_slot);
    if (step->flags & IS_NEW_LINE) at = p->taken = later(at, p->taken + 1 / core->taken_branches);
    if (step->flags & IS_TAKEN) at = p->taken = later(at, p->taken + redirection(core, step));
    if (step->flags & IS_LOAD) at = later(at, queue_room(p->load_ends, p->loads, core->load_queue));
    if (step->flags & IS_STORE) at = later(at, queue_room(p->store_ends, p->stores, core->store_queue));
    struct scheduler *scheduler = &p->schedulers[is_vector];
    if (scheduler->count >= (is_vector ? core->vector_scheduler : core->integer_scheduler))
        at = later(at, take_earliest(scheduler));
    p->dispatch = at;
}

/* Takes the time of a resource that works through a queue, and may have run so far ahead of the dispatch. */
static inline double occupy(const struct pipeline *p, double *free, double cycles, double ahead) {
    return *free = later(*free, p->dispatch - ahead) + cycles;
}

/* Returns when the address is known. A prefetch has had the page's walk behind it. */
static inline int32_t translate(struct pipeline *p, const struct step *step, int32_t at) {
    const struct core *core = &p->core;
    if (!(step->flags & IS_WALK)) return at + (step->flags & IS_FAR_PAGE ? core->far_page : 0);
    double walk = core->walk[step->flags & IS_SEQUENTIAL ? 0 : step->level];
    double served = occupy(p, &p->walkers, walk / core->walkers, 0);
    return later(at + (step->flags & IS_PREFETCHED ? 0 : walk), served);
}

static inline double *set_of(struct pipeline *p, const struct step *step) {
    return &p->sets[step->address / LINE_BYTES % p->core.first_sets % SETS];
}

/* Returns when its line is in L1. The prefetchers run ahead of a stream by the level's latency, but for a share. */
static inline int32_t fetch(struct pipeline *p, const struct step *step, int32_t at) {
    const struct core *core = &p->core;
    int level = step->level, is_sequential = step->flags & IS_SEQUENTIAL;
    int is_foreseen = is_sequential || step->flags & (IS_STRIDED | IS_PREFETCHED);
    double wait = core->latency[level] - core->load;
    double arrival =
        occupy(p, &p->lines, is_sequential ? core->read[level] : core->scattered[level], is_foreseen ? wait : 0);
    if (!is_sequential) arrival = later(arrival, occupy(p, set_of(p, step), core->same_set, 0));
    return later(arrival, at + (is_foreseen ? core->exposed_share * wait : wait));
}

/* Returns when the data could leave L1. */
static inline int32_t reach(struct pipeline *p, const struct step *steps, int32_t index, int32_t at) {
    const struct step *step = &steps[index];
    const struct core *core = &p->core;
    at = translate(p, step, at);
    if (step->level) p->times[index].line = fetch(p, step, at);
    int level = steps[step->filled_by].level;
    if (step->flags & IS_DIRTIES && level) {
        occupy(p, &p->lines, core->write[level], core->latency[level]);
        if (!(steps[step->filled_by].flags & IS_SEQUENTIAL)) occupy(p, set_of(p, step), core->same_set_store, 0);
    }
    if (step->flags & IS_STREAMS) return later(at, occupy(p, &p->lines, core->stream * step->bytes / LINE_BYTES, 0));
    return latest(at, p->times[step->level ? index : step->filled_by].line);
}

static inline int32_t claim_port(struct pipeline *p, const struct step *step, int unit, int vector_unit, int32_t at) {
    int pieces = 1 + (step->address % LINE_BYTES + step->bytes > LINE_BYTES);
    if (!(step->flags & IS_VECTOR)) return claim(p, unit, at, pieces);
    return claim(p, unit, claim(p, vector_unit, at, pieces), 1);
}

static inline int32_t load(struct pipeline *p, const struct step *step, int32_t at) {
    const struct core *core = &p->core;
    int is_vector = step->flags & IS_VECTOR;
    if (!step->store) return at + (is_vector ? core->vector_load : core->load);
    int forward = step->flags & IS_BLOCKED ? core->blocked_forward : is_vector ? core->vector_forward : core->forward;
    int usual = is_vector ? core->vector_load : core->load;
    return latest(at + (forward < usual ? forward : usual), p->times[step->store].ready + forward);
}

/* A store leaves its queue, in order, once it has retired and has its line. */
static inline void retire(struct pipeline *p, const struct step *step, int32_t done, int32_t line) {
    p->retired = later(later(p->retired + step->cost.slots * p->slot, done), p->dispatch);
    if (step->cost.slots) p->retirements[p->steps++ % QUEUE] = p->retired;
    if (step->flags & IS_LOAD) p->load_ends[p->loads++ % QUEUE] = p->retired;
    if (step->flags & IS_STORE)
        p->store_ends[p->stores++ % QUEUE] = p->committed = later(p->committed, later(p->retired, line));
}

static void run(struct pipeline *p, const struct step *steps, int32_t index) {
    const struct step *step = &steps[index];
    int is_dropped = step->flags & IS_DROPPED;
    if (!is_dropped) dispatch(p, step);
    int32_t now = p->dispatch, ready = 0, line = 0;
    for (int i = 0; i < SOURCES; i++) ready = latest(ready, p->times[step->sources[i]].ready);
    int32_t addressed = latest(now, latest(p->times[step->addressing[0]].ready, p->times[step->addressing[1]].ready));
    if (is_dropped) {
        if (step->level || step->flags & (IS_DIRTIES | IS_WALK | IS_STREAMS)) line = reach(p, steps, index, addressed);
        p->times[index].ready = latest(latest(ready, p->times[step->store].ready), step->flags & IS_LOAD ? line : 0);
        return;
    }
    if (step->flags & IS_LOAD) addressed = claim_port(p, step, UNIT_LOAD, UNIT_VECTOR_LOAD, addressed);
    if (step->flags & (IS_LOAD | IS_STORE)) line = reach(p, steps, index, addressed);
    int32_t start = latest(ready, now), leaves = start;
    if (step->flags & IS_LOAD)
        start = latest(start, load(p, step, step->store ? addressed : line)), leaves = latest(leaves, addressed);
    if (step->cost.unit) {
        start = claim(p, step->cost.unit, start, step->cost.busy);
        if (step->flags & IS_VECTOR && step->cost.unit != UNIT_VECTOR) start = claim(p, UNIT_VECTOR, start, 1);
        leaves = start;
    }
    int32_t done = p->times[index].ready = start + step->cost.latency;
    if (step->flags & IS_STORE)
        leaves = done = claim_port(p, step, UNIT_STORE, UNIT_VECTOR_STORE, latest(done, addressed));
    int is_renamed = !step->cost.unit && !(step->flags & (IS_LOAD | IS_STORE));
    if (leaves > now + 1 && !is_renamed) add_waiting(&p->schedulers[(step->flags & IS_VECTOR) != 0], leaves);
    retire(p, step, done, line);
    if (step->flags & IS_MISPREDICTED) p->dispatch = later(p->dispatch, done + p->core.refill);
}

int simulate(const struct step *original, int32_t count, int32_t first, const struct operation *operations,
             const struct core *core, uint32_t changes, double *cycles) {
    struct pipeline *p = calloc(1, sizeof *p + count * sizeof(struct times));
    struct step *steps = malloc(count * sizeof *steps);
    int has_room = p && steps;
    if (has_room) {
        p->core = *core;
        rewrite(memcpy(steps, original, count * sizeof *steps), count, operations, &p->core, changes);
        p->slot = 1 / p->core.width, p->vector_slot = 1 / p->core.vector_width;
    }
    for (int32_t index = 1; has_room && index < count; index++) {
        double before = p->retired;
        run(p, steps, index);
        if (index >= first) cycles[steps[index].operation] += p->retired - before;
    }
    free(p), free(steps);
    return has_room;
}
