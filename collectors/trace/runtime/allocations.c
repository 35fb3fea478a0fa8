/* Follows the program's larger allocations, and gives each block to the site that asked for it.
 *
 * An allocator's translation begins with a test of its arguments against the thread's bar, and leaves for the runtime
 * if they pass it. Until that call returns, the thread has a jump table in which every jump misses.
 */
#include "../sim/records.h"
#include "code.h"
#include "origins.h"

enum { LEAST_BYTES = 1024, MAP_STACK = 0x20000, LONGEST_CALL_EXITS = 1 << 16, SITE_PROBES = 16 };
/* Each call that is followed takes about a microsecond. Past this allowance, the bar rises. */
enum { SPARE_CALLS = 100000, CALLS_PER_TICK = 40, CALLS_PER_DOUBLING = 1000 };
static const u64 NO_BAR = ~0ul;

u16 live_blocks[1 << 16];
static u64 heap_end;

u8 hook_at(const struct mapping *mapping, u64 pc) {
    const struct file_facts *facts = facts_of(mapping->file);
    int64_t offset = pc - mapping->start + mapping->offset;
    if (header->mode == MODE_NONE) return HOOK_NONE;
    if (facts->eval_start <= offset && offset < facts->eval_end)
        return offset == facts->eval_start ? HOOK_EVAL_ENTRY : HOOK_EVAL;
    for (u32 i = 0; i < facts->hook_count; i++)
        if (facts->hooks[i].offset == offset) return facts->hooks[i].kind;
    return HOOK_NONE;
}

void start_hooks(struct context *context) {
    context->hooks.bar = context->hooks.least_bytes = LEAST_BYTES - 1;
    context->hooks.allowance = SPARE_CALLS;
    context->python.allowance = PYTHON_SPARE_STEPS;
    context->python.exact_steps = PYTHON_EXACT_STEPS;
}

void allow_hooks(struct context *context) {
    struct hooks *hooks = &context->hooks;
    if (hooks->allowance < SPARE_CALLS) hooks->allowance += CALLS_PER_TICK;
    if (hooks->kind || hooks->least_bytes < LEAST_BYTES || hooks->allowance < 2 * CALLS_PER_DOUBLING) return;
    hooks->allowance -= CALLS_PER_DOUBLING;
    hooks->bar = hooks->least_bytes /= 2;
}

/* Only a run in bursts goes by the clock. Any other has to repeat. */
static void spend(struct hooks *hooks) {
    if (header->mode != MODE_BURSTS || --hooks->allowance > 0) return;
    hooks->allowance = CALLS_PER_DOUBLING;
    if ((hooks->least_bytes = 2 * hooks->least_bytes + 1) < 1ul << LIVE_WORTH_SHIFT) return;
    /* Blocks are now freed unseen. */
    set_owner(0, ~0ul, NO_OWNER);
    memset(live_blocks, 0, sizeof live_blocks);
}

static u16 *live_at(u64 address) { return &live_blocks[(u16)(address >> LIVE_SHIFT)]; }

static u32 number_of(struct context *context, struct site *site) {
    u64 hash = hashed((site->python_place = python_place(context)) + site->is_mapping);
    for (u32 i = 0; i < site->depth; i++) hash = hashed(hash + site->frames[i]);
    site->hash = hash | 1;
    for (u32 probe = 0; probe < SITE_PROBES; probe++) {
        u32 number = ((hash >> 1) + probe) % MAX_SITES;
        struct site *known = &origins()->sites[number];
        u64 found = LOAD(&known->hash);
        if (!found && SWAP(&known->hash, &found, site->hash)) return *known = *site, number;
        if (found == site->hash) return number;
    }
    return OWNER_HEAP;
}

/* The frames that a block outlives only wrap the allocator. Those outside them have the same callers now. */
static void release(u64 address, const struct site *freeing) {
    int owner = take_block(address);
    if (owner == NO_OWNER) return;
    *live_at(address) -= *live_at(address) > 0;
    struct site *site = &origins()->sites[owner];
    u32 shared = 0;
    while (shared + 1 < least(site->depth, freeing->depth) &&
           site->frames[site->depth - 1 - shared] == freeing->frames[freeing->depth - 1 - shared])
        shared++;
    site->outlived = most(site->outlived, site->depth - shared);
}

void begin_allocation(struct context *context) {
    const u64 *r = context->registers, arguments[] = {CALL_ARGUMENTS(r)};
    struct hooks *hooks = &context->hooks;
    struct mapping mapping;
    struct site site = {0};
    drain_records(context);
    lock_code(context);
    u8 kind = find_mapping(context, context->pc, &mapping) == ANSWER_DONE ? hook_at(&mapping, context->pc) : HOOK_NONE;
    hooks->kind = kind ?: HOOK_FREE;
    hooks->bar = NO_BAR;
    hooks->exits = 0;
    hooks->return_pc = peek(context, r[STACK_POINTER]);
    hooks->stack_pointer = r[STACK_POINTER] + sizeof(u64);
    hooks->result_at = arguments[0];
    hooks->bytes = kind == HOOK_CALLOC ? arguments[0] * arguments[1]
                   : kind == HOOK_FREE ? 0
                                       : arguments[kind == HOOK_POSIX_MEMALIGN ? 2 : kind != HOOK_MALLOC];
    site.depth = find_callers(context, hooks->return_pc, hooks->stack_pointer, site.frames);
    if (kind == HOOK_FREE || kind == HOOK_REALLOC) release(arguments[0], &site);
    hooks->site = hooks->bytes >= LEAST_BYTES ? number_of(context, &site) : OWNER_HEAP;
    spend(hooks);
    unlock_code();
}

/* An exception, or a jump out of a signal's handler, leaves the call with no result. */
void follow_allocation(struct context *context) {
    struct hooks *hooks = &context->hooks;
    const u64 *r = context->registers;
    if (r[STACK_POINTER] < hooks->stack_pointer && ++hooks->exits < LONGEST_CALL_EXITS) return;
    u64 block = r[CALL_RESULT];
    if (hooks->kind == HOOK_POSIX_MEMALIGN) block = (int)block ? 0 : peek(context, hooks->result_at);
    int has_returned = context->pc == hooks->return_pc && r[STACK_POINTER] == hooks->stack_pointer;
    if (has_returned && block && hooks->site != OWNER_HEAP) {
        lock_code(context);
        set_owner(block, block + hooks->bytes, hooks->site);
        ++*live_at(block);
        unlock_code();
    }
    hooks->bar = hooks->least_bytes;
    hooks->kind = HOOK_NONE;
}

static int owner_of_mapping(struct context *context, u64 flags) {
    if (!(flags & MAP_ANONYMOUS) || flags & MAP_FIXED) return NO_OWNER;
    if (flags & MAP_STACK) return OWNER_STACK;
    if (context->hooks.kind) return OWNER_HEAP;
    struct site site = {.is_mapping = 1};
    site.depth = find_callers(context, context->pc, context->registers[STACK_POINTER], site.frames);
    return number_of(context, &site);
}

/* After a system call that succeeded. */
void note_memory_call(struct context *context, u64 number, u64 result) {
    const u64 *r = context->registers, arguments[] = {CALL_ARGUMENTS(r)};
    forget_pages();
    if (header->mode == MODE_NONE) return;
    int owner = number == SYS_mremap ? (int)owner_of(context, arguments[0]) : NO_OWNER;
    lock_code(context);
    if (number == SYS_mmap)
        set_owner(result, result + round_up(arguments[1], PAGE), owner_of_mapping(context, arguments[3]));
    if (number == SYS_munmap || number == SYS_mremap)
        set_owner(arguments[0], arguments[0] + round_up(arguments[1], PAGE), NO_OWNER);
    if (number == SYS_mremap) set_owner(result, result + round_up(arguments[2], PAGE), owner);
    if (number == SYS_brk) set_owner(heap_end ?: result, result, OWNER_HEAP), heap_end = result;
    unlock_code();
}
