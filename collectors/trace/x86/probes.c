/* What a tick finds out about the core that it runs on. It changes nothing of the program's. */
#include "../runtime/samples.h"

/* The speed is probed at every so many ticks, which takes about two microseconds. */
enum { TICKS_PER_PROBE = 4, PROBE_TRIES = 2 };
/* In the state that `fxsave` writes. */
enum { CONTROL_AT = 24, VECTORS_AT = 160, VECTOR_BYTES = 16, VECTORS = 16, MET_SUBNORMAL = 0x12, FLUSHES = 0x8040 };

/* A chain of multiplies, at three cycles each, tells the clock. A sibling thread hardly slows it. */
static u32 time_chain(void) {
    u64 began = read_cycles(), value = began, turns = PROBE_CHAIN_CYCLES / 3 / 16;
    __asm__ volatile("lfence\n1: .rept 16\nimul %0, %0\n.endr\ndec %1\njnz 1b\nlfence"
                     : "+r"(value), "+r"(turns)
                     :
                     : "cc");
    return read_cycles() - began;
}

/* A sibling thread takes up to half of the slots in which these issue. */
static u32 time_issue(void) {
    u64 began = read_cycles(), turns = PROBE_NOPS / 240;
    __asm__ volatile("lfence\n.p2align 6\n1: .rept 239\nnop\n.endr\ndec %0\njnz 1b\nlfence" : "+r"(turns) : : "cc");
    return read_cycles() - began;
}

/* When the list is full, later entries take the place of ever fewer, so that it stands for all of the run. */
static int place_among_probes(u32 *used) {
    u64 number = ADD(used, 1), chance = (number * 0x9e3779b97f4a7c15 >> 32) % (number + 1);
    return number < MAX_PROBES ? (int)number : chance < MAX_PROBES ? (int)chance : -1;
}

void probe_speed(u64 tick, u64 ns, u64 cycles) {
    struct captures *captures = &header->captures;
    if (tick % TICKS_PER_PROBE) return;
    if (!captures->first_ns) captures->first_ns = ns, captures->first_cycles = cycles;
    captures->last_ns = ns, captures->last_cycles = cycles;
    int place = place_among_probes(&captures->speeds_used);
    struct speed speed = {~0u, ~0u};
    for (int i = 0; place >= 0 && i < PROBE_TRIES; i++)
        captures->speeds[place] = speed =
            (struct speed){least(speed.chain_cycles, time_chain()), least(speed.issue_cycles, time_issue())};
}

void probe_registers(const struct whereabouts *where) {
    int place = place_among_probes(&header->captures.registers_used);
    if (place < 0) return;
    struct at_tick *found = &header->captures.registers[place];
    found->account = where->mark->account;
    memcpy(found->registers, where->registers, sizeof found->registers);
}

/* The control register remembers whether any operand or result has ever been subnormal. */
void probe_operands(const struct user_context *user, u32 account) {
    const u8 *state = user->vector_state;
    u32 control = state ? *(const u32 *)(state + CONTROL_AT) : 0;
    if (!(control & MET_SUBNORMAL) || control & FLUSHES) return;
    struct operands found = {account};
    for (int number = 0; number < VECTORS; number++) {
        u64 low = *(const u64 *)(state + VECTORS_AT + number * VECTOR_BYTES);
        found.singles |= ((u32)low << 1 && !(low & 0x7f800000)) << number;
        found.doubles |= (low << 1 && !(low & 0x7fful << 52)) << number;
    }
    int place = place_among_probes(&header->captures.operands_used);
    if (place >= 0) header->captures.operands[place] = found;
}
