/* A thread's counters, and what they come to. */
#include "counts.h"

#include "origins.h"

const struct arc *arcs_of(u32 unit) { return (const struct arc *)header->arc_room + header->units[unit].first_arc; }

static void touch(struct context *context, u32 account) {
    const struct source *source = &header->sources[account];
    for (u32 each = account; source->traits & TRAIT_MARKED && each < account + source->accounts; each++)
        ((u8 *)context->tally.touched)[each / ACCOUNTS_PER_FLAG] = 1;
}

static void add_quiet(struct context *context, u32 account, int64_t executions, int updates_each) {
    context->quiet[account].executions += executions;
    context->quiet[account].more_updates += executions * (updates_each - 1);
    touch(context, account);
}

void fold_unit(struct context *context, u32 unit, int leak) {
    const struct arc *arcs = arcs_of(unit), *end = arcs + header->units[unit].arc_count;
    int64_t surplus[1 + 2 * UNIT_NODES], any = leak;
    for (const struct arc *arc = arcs; arc < end && arc->slot != NO_SLOT; arc++) any |= context->slots[arc->slot];
    if (!any) return;
    if (has_python) attribution_of(context)->unit_bars[unit] = 0;
    for (u32 place = 0; place < header->units[unit].class_count; place++) surplus[place] = 0;
    surplus[leak] = -1;
    for (const struct arc *arc = arcs; arc < end; arc++) {
        int64_t flow = arc->step ? -surplus[arc->to] : surplus[arc->from];
        if (arc->slot != NO_SLOT) {
            flow = context->slots[arc->slot];
            context->slots[arc->slot] = 0;
            if (arc->step != 1) flow /= arc->step;
        }
        surplus[arc->from] -= flow;
        surplus[arc->to] += flow;
        if (flow && arc->account) add_quiet(context, arc->account, flow, arc->updates);
        /* A node that is cut short is its block, less the one that it runs into. */
        if (flow && arc->overlapped) add_quiet(context, arc->overlapped, -flow, 0);
    }
}

void fold_units(struct context *context) {
    for (u32 unit = LOAD(&header->units_used); unit; unit--) fold_unit(context, unit, OUTSIDE);
}

/* Done at each tick too, so that a register of 32 bits cannot go all the way round. */
void count_loop_so_far(struct context *context, const struct translation *translation, const struct mark *mark,
                       u64 value) {
    int64_t moved = value - context->loop_start;
    context->slots[arcs_of(translation->unit)[mark->arc].slot] += mark->loop_is_wide ? moved : (int32_t)moved;
    context->loop_start = value;
}

u32 count_up_to_mark(struct context *context) {
    const struct translation *translation = context->interrupted;
    const struct mark *mark = context->mark;
    u32 rest = rest_of(mark->account, mark->index), is_counted = mark->flags & MARK_COUNTED;
    context->mark = NULL;
    if (mark->flags & MARK_IN_STRING) count_string_so_far(context, mark);
    if (translation->unit) {
        const struct arc *arc = &arcs_of(translation->unit)[mark->arc];
        if (mark->flags & MARK_IN_LOOP) {
            count_loop_so_far(context, translation, mark, context->registers[mark->loop_register]);
            is_counted = mark->flags & MARK_STEPPED;
        }
        if (arc->slot != NO_SLOT && !is_counted) context->slots[arc->slot] += arc->step;
        fold_unit(context, translation->unit, arc->to);
        if (arc->overlapped) add_quiet(context, arc->overlapped, 1, 0);
    } else if (!is_counted) {
        ++*(u64 *)((u8 *)context + counter_of(translation->variant, mark->account));
    }
    --*(u64 *)((u8 *)context + counter_of(translation->variant, rest));
    touch(context, mark->account);
    touch(context, rest);
    return rest;
}

u32 take_back_last(struct context *context, u64 exit) {
    const struct translation *translation;
    const struct mark *mark = find_mark(exit, &translation);
    u32 last = rest_of(mark->account, mark->index);
    --*(u64 *)((u8 *)context + counter_of(translation->variant, last));
    touch(context, last);
    return last;
}

/* Nothing has been traced yet. */
void forget_counts(struct context *context) {
    fold_units(context);
    for (u32 account = 0; account < header->accounts_used; account++) {
        context->quiet[account] = (struct quiet){0};
        context->traced[account] = 0;
        if (header->sources[account].traits & TRAIT_LATE) context->quiet_late[account] = (struct late){0};
        if (header->sources[account].traits & TRAIT_MARKED) context->tally.settled[account] = (struct words){0};
    }
}

/* The tables of the two below are large and sparse, and even reading a page of them would make it. */
static int is_late(u32 account) { return header->sources[account].traits & TRAIT_LATE; }

static int was_observed(const struct context *context, u32 account) {
    return context->traced[account] || (is_late(account) && context->bursts);
}

int has_run(const struct context *context, u32 account) {
    if (context->quiet[account].executions || context->traced[account]) return 1;
    /* The rest of a block that was left half way has no executions in all, but may have moved bytes. */
    return is_late(account) && (quiet_weight_of(context, account) || traced_weight_of(context, account));
}

u64 traced_weight_of(const struct context *context, u32 account) {
    u64 late = is_late(account) ? context->accounts[account].observed.late.accesses : 0;
    return context->traced[account] * header->sources[account].accesses + late;
}

u64 quiet_weight_of(const struct context *context, u32 account) {
    u64 late = is_late(account) ? context->quiet_late[account].accesses : 0;
    return context->quiet[account].executions * header->sources[account].accesses + late;
}

struct words words_of(const struct context *context, u32 account) {
    const struct source *source = &header->sources[account];
    const struct quiet quiet = context->quiet[account];
    struct words words = {
        .executions = quiet.executions + context->traced[account],
        .quiet_executions = quiet.executions,
        .updates = quiet.executions + quiet.more_updates,
        .quiet_instructions = quiet.executions * source->instructions,
        .quiet_weight = quiet_weight_of(context, account),
        .traced_weight = traced_weight_of(context, account),
    };
    if (source->traits & TRAIT_LANES) return (struct words){.executions = words.executions};
    if (was_observed(context, account)) words.observed = context->accounts[account].observed;
    if (is_late(account)) {
        const struct late *late = &context->quiet_late[account];
        words.observed.late.loaded_bytes += late->loaded_bytes;
        words.observed.late.stored_bytes += late->stored_bytes;
        words.observed.late.accesses += late->accesses;
    }
    return words;
}
