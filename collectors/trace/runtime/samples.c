/* A thread's timer, and the samples that it puts in the ring. */
#include "samples.h"

#include "../../samples/ring.h"
#include "origins.h"

enum { SIGEV_THREAD_ID = 4, TIMER_ABSTIME = 1, SI_TIMER = -2, RUSAGE_THREAD = 1, PR_SET_PTRACER = 0x59616d61 };
enum { FIRST_RETRY_NS = 10000, TICKS_PER_SERVER_CHECK = 256 };
/* A signal that comes later than this after its tick was held up by something else than its own cost. */
enum { LONGEST_DELIVERY_NS = 8000 };
enum { COPIED_STACK_BYTES = 12 << 10, MOST_OWED_NS = 10000000 };

static struct ring *ring;

void open_ring(void) {
    u64 none = 0;
    SWAP(&header->origin_ns, &none, now_ns());
    if (!*header->ring_path) return;
    if (!(ring = map_shared(header->ring_path, 0, sizeof *ring))) return notice(NOTICE_NO_MEMORY);
    ring->origin_ns = header->origin_ns;
}

void note_measured_ticks(u64 first, u64 end) {
    if (ring && first) ring->first_tick = first;
    if (ring && end) ring->end_tick = end;
    if (end) header->end_ns = header->origin_ns + ring_tick_ns(end);
}

static struct ring_slot *claim_slot(const struct context *context, enum ring_kind kind, u64 *place) {
    struct ring_slot *slot = ring ? ring_claim(ring, place) : NULL;
    if (!slot) return NULL;
    memset(&slot->kind, 0, offsetof(struct ring_slot, bytes) - offsetof(struct ring_slot, kind));
    slot->kind = kind;
    slot->pid = context->pid;
    slot->tid = context->tid;
    return slot;
}

void tell_of_process(const struct context *context, u32 parent) {
    u64 place;
    struct ring_slot *slot = claim_slot(context, RING_PROCESS, &place);
    if (!slot) return;
    slot->tid = parent;
    SYS(SYS_prctl, PR_SET_PTRACER, header->reader_pid); /* Under Yama, it could not read deep frames. */
    ring_publish(slot, place);
}

void tell_of_mapping(const struct context *context, const struct mapping *mapping, const char *path) {
    u64 place;
    struct ring_slot *slot = claim_slot(context, RING_MAPPING, &place);
    if (!slot) return;
    slot->pc = mapping->start;
    slot->stack_pointer = mapping->end;
    slot->frame_pointer = mapping->offset;
    slot->size = append((char *)slot->bytes, path) - (char *)slot->bytes;
    ring_publish(slot, place);
}

u64 tick_now(void) { return ring_tick_at(now_ns() - header->origin_ns); }

static void set_timer_to(const struct context *context, u64 ns, int flags) {
    u64 setting[4] = {0, 0, ns / 1000000000, ns % 1000000000};
    if (context->ticker.is_running && !(ns && context->ticker.is_held))
        SYS(SYS_timer_settime, context->ticker.timer, flags, setting, NULL);
}

void set_timer(const struct context *context) {
    set_timer_to(context, header->origin_ns + ring_tick_ns(context->ticker.next_tick), TIMER_ABSTIME);
}

void clear_timer(const struct context *context) { set_timer_to(context, 0, 0); }

/* Ever later, in case the thread gets no further between two tries. */
void retry_soon(struct context *context) {
    struct ticker *ticker = &context->ticker;
    ticker->retry_ns = ticker->retry_ns ? least(ticker->retry_ns * 5ul / 4, RING_TICK_NS / 2) : FIRST_RETRY_NS;
    set_timer_to(context, ticker->retry_ns, 0);
}

int start_ticks(struct context *context, u64 after_tick) {
    struct ticker *ticker = &context->ticker;
    struct {
        u64 value;
        int signal, notify, tid, rest[11];
    } event = {(u64)context, TICK_SIGNAL, SIGEV_THREAD_ID, context->tid};
    ticker->is_running = !failed(SYS(SYS_timer_create, CLOCK_MONOTONIC, &event, &ticker->timer));
    ticker->next_tick = after_tick + 1;
    ticker->ns = now_ns();
    ticker->cycles = read_cycles();
    set_timer(context);
    return ticker->is_running;
}

void stop_ticks(struct context *context) {
    if (!context->ticker.is_running) return;
    context->ticker.is_running = 0;
    SYS(SYS_timer_delete, context->ticker.timer);
}

int is_own_tick(const struct context *context, const struct signal_info *info) {
    return info->number == TICK_SIGNAL && info->code == SI_TIMER && info->value == (u64)context;
}

struct usage {
    u64 cpu_ns, system_ns, faults;
};

static struct usage usage_now(void) {
    u64 usage[18] = {0};
    SYS(SYS_getrusage, RUSAGE_THREAD, usage);
    u64 system_ns = usage[2] * 1000000000 + usage[3] * 1000;
    return (struct usage){system_ns + usage[0] * 1000000000 + usage[1] * 1000, system_ns, usage[8] + usage[9]};
}

/* A sample is mostly system calls, which are not the program's. Linux books that time in lumps, so it is owed. */
static void add_usage(struct ticker *ticker, struct ring_slot *slot, struct usage now) {
    slot->cpu_ns = now.cpu_ns - least(ticker->cpu_ns, now.cpu_ns);
    slot->system_ns = now.system_ns - least(ticker->system_ns, now.system_ns);
    slot->faults = now.faults - ticker->faults;
    ticker->cpu_ns = now.cpu_ns;
    ticker->system_ns = least(most(ticker->system_ns, now.system_ns) + ticker->pause_ns, now.system_ns + MOST_OWED_NS);
}

/* Through the kernel, which stops at the stack's end. */
static void add_stack(const struct context *context, struct ring_slot *slot, const u64 *registers, int shift) {
    slot->stack_pointer = registers[STACK_POINTER] + shift;
    slot->frame_pointer = registers[FRAME_POINTER];
    u64 to[2] = {(u64)slot->bytes, COPIED_STACK_BYTES}, from[2] = {slot->stack_pointer, COPIED_STACK_BYTES};
    long size = SYS(SYS_process_vm_readv, context->tid, to, 1, from, 1, 0);
    slot->size = failed(size) ? 0 : size;
}

/* The ticks came while the signal was held back for a system call: in the call, or in our own work around it. */
static void describe_call(const struct context *context, struct ring_slot *slot, u64 now, u64 cycles) {
    const struct ticker *ticker = &context->ticker;
    u64 wall = now - ticker->ns, per_ns = most(((cycles - ticker->cycles) << 8) / most(wall, 1), 1);
    u64 began = now - ((cycles - ticker->call_began) << 8) / per_ns,
        ended = now - ((cycles - ticker->call_ended) << 8) / per_ns;
    u64 first = header->origin_ns + ring_tick_ns(slot->first_tick),
        last = header->origin_ns + ring_tick_ns(slot->last_tick);
    if (last < began || first > ended) return;
    u64 length = most(ended - began, 1), awake = length - least(wall - least(slot->cpu_ns, wall), length);
    slot->kind = RING_SYSTEM_CALL;
    slot->system_ns = (slot->last_tick - slot->first_tick + 1) * (RING_TICK_NS * (awake / 16) / (length / 16 + 1));
    slot->pc = context->pc;
    add_stack(context, slot, context->registers, 0);
}

/* A string runs at its own speed in any variant, and so needs no scaling: it has no tag. */
static void describe_code(const struct context *context, struct ring_slot *slot, const struct whereabouts *where) {
    int is_string = where->mark->flags & MARK_IN_STRING;
    slot->pc = pc_of(where->translation, where->mark);
    slot->tag = is_string ? 0 : where->mark->account;
    if (where->translation->variant != QUIET && !is_string) return;
    slot->kind = RING_RUNNING;
    probe_registers(where);
    add_stack(context, slot, where->registers, where->mark->stack_shift);
}

static void put_in_ring(struct context *context, const struct whereabouts *where, u64 tick, u64 now, u64 cycles) {
    struct ticker *ticker = &context->ticker;
    u64 place, stride = ring ? most(ring->stride, 1) : 1;
    if (tick / stride == (ticker->next_tick - 1) / stride) return;
    const struct usage usage = usage_now();
    struct ring_slot *slot = claim_slot(context, context->is_tracing ? RING_SLOWED : RING_OVERHEAD, &place);
    if (!slot) return;
    slot->first_tick = ticker->next_tick;
    slot->last_tick = tick;
    slot->pause_ns = ticker->pause_ns;
    add_usage(ticker, slot, usage);
    slot->faults -= least(slot->faults, context->capture.new_pages);
    context->capture.new_pages = 0;
    for (u32 i = 0; header->has_markers && i < context->tally.open_count; i++)
        slot->open[context->tally.open[i] / 64] |= 1ul << context->tally.open[i] % 64;
    if (context->state == STATE_IN_CALL)
        describe_call(context, slot, now, cycles);
    else if (where && where->mark)
        describe_code(context, slot, where);
    ring_publish(slot, place);
    ticker->faults = usage_now().faults; /* A slot's pages fault when they are first used. */
    ticker->ns = now;
    ticker->cycles = cycles;
}

void take_sample(struct context *context, const struct whereabouts *where) {
    struct ticker *ticker = &context->ticker;
    u64 now = now_ns(), cycles = read_cycles(), tick = ring_tick_at(now - header->origin_ns);
    if (tick < ticker->next_tick) return;
    int is_in_call = context->state == STATE_IN_CALL;
    if (where && where->mark) ticker->account = where->mark->account;
    if (tick / TICKS_PER_SERVER_CHECK != (ticker->next_tick - 1) / TICKS_PER_SERVER_CHECK && is_server_gone())
        header->leave = 1;
    if (tick > header->delay_ticks) put_in_ring(context, where, tick, now, cycles);
    allow_hooks(context);
    if (has_python && (is_in_call || (where && where->mark)))
        note_python_ticks(context, ticker->account, tick + 1 - ticker->next_tick);
    follow_schedule(context, tick, !is_in_call && (context->is_tracing || (where && where->mark)));
    if (ring && !context->is_tracing && !is_in_call) probe_speed(tick, now, cycles);
    u64 delivery = is_in_call ? 0 : least(now - header->origin_ns - ring_tick_ns(tick), LONGEST_DELIVERY_NS);
    ticker->next_tick = tick + 1;
    if (ring) ticker->pause_ns = delivery + now_ns() - now;
}
