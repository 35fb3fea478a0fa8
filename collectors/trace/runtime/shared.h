/* The file that all processes of the program share with profroof. Offsets come from layout.py, and the caches'
 * geometry from the collector, both as macros. */
#pragma once
#include "../sim/capture_state.h"
#include "../x86/form.h"
#include "linux.h"

enum { BLOCK_BUCKETS = 1 << 18, MAX_UNITS = 1 << 17, MAX_SLOTS = 1 << 20, MET_WORDS = 1 << 15 };

/* The code that an account counts. Processes share an account, wherever they map that code. */
struct source {
    u64 offset;
    u32 next, file, hash;
    u32 first;                  /* Among the header's instructions. */
    u16 instructions, accounts; /* After a block's account come those of its masked arithmetic. */
    u16 accesses, traits;
};

/* Blocks that are counted together. units.c explains these two. */
struct unit {
    u32 first_arc, first_slot;
    u16 arc_count, class_count, slot_count;
    u16 traits; /* Of all its blocks. */
};

struct arc {
    u16 from, to;
    int32_t slot, step;
    u32 account, overlapped;
    u16 updates;
};

/* When to trace. All times are ticks in which some thread was at work, but for `tick` and `next_in_step`. */
struct schedule {
    u32 is_in_burst, is_cold;
    _Alignas(64) u64 tick, next_in_step, random;
    u32 quiet_ticks, burst_ticks;
    u32 stretch, warm_stretch; /* Of this burst or gap, and of the burst since its caches were warm. */
    u32 wanted, shortest_gap;
    u32 is_unknown, unknown_ticks; /* Spent in code of which only the other kind of stretch has told. */
    u32 new_lines, uses;           /* Of the last cache's sampled lines, since the last tick. */
    u32 recent_new_lines, recent_uses, burst_new_lines;
    u32 region_ticks[MAX_NAMES][2];
    u64 met[MET_WORDS]; /* A bit for each line that this burst has met, by its hash. */
};

/* cache_model.py fills this in. Ways are in WAY_FRACTIONS. */
struct last_shape {
    u32 ways, ways_per_middle, choices, is_adaptive;
    /* Of a measured cache: its groups, each with a set of every class, and its parts by rising capacity. */
    u32 groups;
    struct part {
        u32 first_group, groups;
    } parts[MAX_PARTS];
};

struct last_cache {
    u32 full_middles; /* Of the threads behind it. */
    int lead;         /* Of insertion as the oldest, in the duels. */
    u64 duels[LAST_DUELS][2][LAST_ROOM_WAYS];
    _Alignas(64) u64 sets[LAST_ROOM_SETS * LAST_ROOM_WAYS];
};

struct header {
    u32 doorbell, server_asleep, server_pid, mode, contexts_used, notices, exec_errno, execs_under_way, leave;
    u32 has_markers, accounts_used, sampling, exact_accesses, instructions_used, warm_lines, is_in_step;
    u32 delay_ticks, duration_ticks, has_begun, switch_count;
    u64 origin_ns, end_ns, exit_ns;
    u32 reader_pid;
    u64 left_ns; /* When the first thread then went on natively. */
    u32 first_pid, has_restarted, address_spaces, units_used, arcs_used, slots_used;
    _Alignas(64) u8 requests[MAX_CONTEXTS];
    struct last_shape last;
    _Alignas(HEADER_RUNTIME_PATH) char runtime_path[PATH_BYTES];
    char markers_path[64], ring_path[64];
    u32 first_tlb_entries, second_tlb_entries;
    _Alignas(HEADER_OWNERS) int owners[MAX_CONTEXTS];
    _Alignas(HEADER_SWITCH_TICKS) u32 switch_ticks[MAX_SWITCHES];
    struct schedule schedule;
    _Alignas(HEADER_FORM_BUCKETS) u32 form_buckets[MAX_FORM_BUCKETS];
    _Alignas(HEADER_FORMS) struct form forms[MAX_FORMS];
    u8 until_blocks[HEADER_BLOCKS - HEADER_FORMS - sizeof(struct form) * MAX_FORMS];
    struct source sources[MAX_ACCOUNTS];
    u32 instructions[MAX_INSTRUCTIONS];
    u32 block_buckets[BLOCK_BUCKETS];
    struct unit units[MAX_UNITS];
    u8 arc_room[HEADER_CAPTURES - HEADER_INSTRUCTIONS - 4 * (MAX_INSTRUCTIONS + BLOCK_BUCKETS) -
                sizeof(struct unit) * MAX_UNITS];
    struct captures captures;
    u8 until_last_caches[HEADER_LAST_CACHES - HEADER_CAPTURES - sizeof(struct captures)];
    struct last_cache last_caches[LAST_CACHES];
};
enum { MAX_ARCS = sizeof((struct header *)0)->arc_room / sizeof(struct arc) };

/* Some of the process's memory that code can run from. */
struct mapping {
    u64 start, end, offset;
    u32 file, can_change; /* With no system call to tell us. */
};

struct mailbox {
    u32 answer, request, tid, number;
    u64 pc;
    u32 length;
    _Alignas(MAILBOX_DATA) union {
        u8 data[2 * PATH_BYTES];
        struct mapping mapping;
    };
};

/* Of the accesses whose size is not known until they run. */
struct late {
    u64 loaded_bytes, stored_bytes, accesses;
};

struct traffic_words {
    u64 fills[MAX_LEVELS], write_backs[MAX_LEVELS]; /* Lines, for each cache from L1 outwards. */
    u64 streamed_bytes;
    /* The uses of the last cache; and those, with their traffic, from while a burst was still warming it up. */
    u64 demand, cold_demand, cold_fills, cold_write_backs;
};

/* What the simulator has found of a block. */
struct observed {
    struct late late;
    struct traffic_words traffic;
    u64 range_bytes[MAX_LEVELS - 1]; /* Of each outer cache: the hits that a real one may lack. */
    u64 write_allocates;             /* The last cache's fills that a plain store asked for. */
    /* L1's traffic, as the sampled lines alone tell it. They are seen between the windows too. */
    u64 sampled_fills, sampled_write_backs;
    /* Of L1's traffic under sampling: the random error squared, and what no window vouches for. */
    u64 variance, doubt;
    /* By how much the sampled class has more than its share of L1's fills. */
    int64_t skew;
    u64 skew_variance;
    /* The traffic of each outer cache, summed over the sampled sets with balanced random signs. */
    int64_t sketches[MAX_LEVELS - 1][MAX_SKETCHES];
};

/* All that adds up over threads and blocks. A weight is a number of accesses. */
struct words {
    u64 executions, quiet_executions;
    u64 updates; /* Of counters, by the code that only counts. */
    u64 quiet_instructions, quiet_weight, traced_weight;
    struct observed observed;
};

/* An account as it stood at the end of a burst. */
struct stratum {
    u64 account, switches, quiet_weight, traced_weight;
    struct traffic_words traffic;
};

struct account {
    struct observed observed;
    u64 credited;     /* So many traced executions have their traffic in L1 counted. */
    u64 noted_weight; /* At its last stratum. */
    /* In the latest window that met it, in the windows since it was credited, and in those before. */
    struct traffic {
        u32 executions, fills, write_backs;
    } seen, pool, last;
    u32 window;
    u16 pool_windows, seen_cold; /* The second is what the stale lines may have put `seen` off by. */
    int32_t seen_skew;
    u64 pool_squares;
    u32 ratio_change; /* The usual one from window to window, in lines for RATIO_ONE executions. */
    u32 string_lines; /* The most that its short strings can have moved. */
};

enum phase { EXACT, WARMING, MEASURING, BETWEEN };
enum { MAX_SEEN = 1 << 17, FIXED_LINES = 2048, PLACES = 1021, RECENT_LINES = L1_SETS * L1_WAYS / MAX_CLASSES + 2 };

/* Like the caches, it passes from one thread of a context to the next. */
struct sampler {
    enum phase phase;
    u32 is_cold, meets_lines, new_lines, uses; /* For the schedule. */
    u32 half;                                  /* Of each footprint, for this burst. */
    u32 window, seen_count, sure_from, footprints_used;
    u64 accesses, warm_accesses, measured_accesses, window_weight, random;
    u64 miss_rate; /* In 2^32 accesses. */
    /* By the code that windows began in: the warm-up that they need, and whether any has been kept. */
    struct place {
        u32 warm_accesses, is_known;
    } places[PLACES];
    u32 place;
    u64 spare_accesses;           /* Of this gap, which a block that asks for a window may cut off. */
    u64 fixed_lines[FIXED_LINES]; /* Those that fixed accesses missed lately. */
    u64 recent[RECENT_LINES];     /* The sampled lines that L1 may hold. */
    u64 middle_lines;             /* Fetched into the middle cache, until it is full. */
    u32 seen[MAX_SEEN];
};

/* How a thread spends its time. */
enum use { IN_QUIET_CODE, IN_TRACED_CODE, IN_SYSTEM_CALLS, IN_RUNTIME, USES };
enum { ACCOUNTS_PER_FLAG = 8 };

/* One thread's counts for marked regions. Each vector starts with `struct words`, and the cycles of each use. */
struct tally {
    /* Bytes that translated code sets as it runs. */
    u64 touched[MAX_ACCOUNTS / ACCOUNTS_PER_FLAG / sizeof(u64)], touched_units[MAX_UNITS / sizeof(u64)];
    u32 is_settling, open_count;
    u16 open[MAX_NAMES];
    u64 unsettled[MAX_QUANTITIES], since_start[MAX_QUANTITIES];
    struct share {
        u64 depth, calls, is_open_in_process;
        u64 own[MAX_QUANTITIES];     /* Between the thread's own markers. */
        u64 others[MAX_QUANTITIES];  /* While only other threads of its process had the region open. */
        u64 foreign[MAX_QUANTITIES]; /* While only other processes had. */
    } shares[MAX_NAMES];
    struct words settled[MAX_ACCOUNTS];
};

/* A thread's timer, and how things stood at its last sample. */
struct ticker {
    int timer, is_running;
    int is_held;    /* For a system call: nothing may set it. */
    int is_blocked; /* What the program believes of its signal. */
    u32 retry_ns;
    u64 next_tick, pause_ns;
    u64 ns, cycles, cpu_ns, system_ns, faults;
    u64 call_began, call_ended; /* In cycles. */
    u32 account;
};

/* allocations.c: which calls of an allocator a thread follows, and the one that is under way. */
struct hooks {
    u64 bar, least_bytes, return_pc, stack_pointer, result_at, bytes;
    int allowance;
    u32 kind, site, exits;
};

/* python.c. Translated code reads the first four bytes as one word. */
struct python {
    u8 has_run, is_paused, zeros[2], has_paused, owes;
    int allowance;
    u32 exact_steps; /* Still allowed. */
    u64 thread, place;
};

enum { STACK_BYTES = 128 << 10, EXEC_POINTERS = 1 << 18 };
/* Past the limit there is room for what one more block logs. */
enum { RECORDS_LIMIT = CONTEXT_RECORDS + (8 << 10) };

struct translation;
struct mark;

/* One thread. It is in the shared file, so its counts outlive a crash. */
struct context {
    u64 registers[REGISTER_COUNT], flags, pc, spills[3];
    struct context *self;
    u8 *stack_top, *resume;
    volatile u64 pending_signal;
    volatile u32 state;
    u32 index, pid, tid;
    u64 cursor;               /* The offset of the next record. */
    volatile u64 minus_limit; /* Minus the cursor at which blocks leave for the runtime. */
    int64_t budget;           /* About how many more accesses the filtering code may make before it leaves. */
    u64 fs_base;
    u64 loop_start, string_start; /* What a register held as a loop or a string began. */
    u8 **jump_table;
    void (*leave_by_exit)(void), (*leave_by_jump)(void), (*drain)(void);

    u32 variant;
    u32 was_refused; /* A unit, for a block that was hot. That block is about to count the same execution again. */
    u32 is_new_process, is_guest; /* A guest has its parent's memory, and handlers of its own. */
    struct last_cache *last_cache;
    const struct translation *interrupted; /* With `mark`, where the thread was taken out of a block. */
    const struct mark *mark;
    u64 mask_to_restore; /* After a pending signal's handler, or once a new thread has started. */
    struct signal_info pending_info;
    struct frame_facts pending_frame;
    struct signal_stack signal_stack;
    struct signal_action *actions;
    struct ticker ticker;
    struct hooks hooks;
    struct python python;
    u64 use_began; /* In cycles. */

    _Alignas(CONTEXT_MAILBOX) struct mailbox mailbox;
    _Alignas(CONTEXT_RECORDS) u8 records[CONTEXT_STRATA_USED - CONTEXT_RECORDS];
    /* From here on, all passes from one thread of the context to the next. */
    u32 strata_used, is_measuring, is_tracing, bursts;
    u64 last_stratum_tick;
    _Alignas(64) u64 first_cache[L1_SETS * L1_WAYS];
    u64 middle_cache[MIDDLE_SETS * MIDDLE_WAYS];
    struct sampler sampler;
    struct signal_action own_actions[SIGNALS];
    char exec_text[4 * PATH_BYTES];
    const char *exec_pointers[EXEC_POINTERS];
    _Alignas(64) u8 stack[STACK_BYTES], catcher_stack[STACK_BYTES];
    _Alignas(CONTEXT_TRACED) u64 traced[MAX_ACCOUNTS];
    struct quiet {
        u64 executions, more_updates; /* Than one for each execution. */
    } quiet[MAX_ACCOUNTS];
    u32 footprint_of[MAX_ACCOUNTS];
    u8 footprints[MAX_FOOTPRINTS][2][MAX_FOOTPRINT_REGISTERS];
    struct stratum strata[MAX_STRATA];
    int64_t slots[MAX_SLOTS];
    struct late quiet_late[MAX_ACCOUNTS];
    struct account accounts[MAX_ACCOUNTS];
    struct tally tally;
    struct capture capture;
};

#define AGREES(type, field, offset) _Static_assert(offsetof(struct type, field) == (offset), #field)
AGREES(header, doorbell, HEADER_DOORBELL);
AGREES(header, server_asleep, HEADER_SERVER_ASLEEP);
AGREES(header, server_pid, HEADER_SERVER_PID);
AGREES(header, mode, HEADER_MODE);
AGREES(header, contexts_used, HEADER_CONTEXTS_USED);
AGREES(header, notices, HEADER_NOTICES);
AGREES(header, exec_errno, HEADER_EXEC_ERRNO);
AGREES(header, execs_under_way, HEADER_EXECS_UNDER_WAY);
AGREES(header, leave, HEADER_LEAVE);
AGREES(header, has_markers, HEADER_HAS_MARKERS);
AGREES(header, accounts_used, HEADER_ACCOUNTS_USED);
AGREES(header, sampling, HEADER_SAMPLING);
AGREES(header, exact_accesses, HEADER_EXACT_ACCESSES);
AGREES(header, instructions_used, HEADER_INSTRUCTIONS_USED);
AGREES(header, warm_lines, HEADER_WARM_LINES);
AGREES(header, is_in_step, HEADER_IS_IN_STEP);
AGREES(header, delay_ticks, HEADER_DELAY_TICKS);
AGREES(header, duration_ticks, HEADER_DURATION_TICKS);
AGREES(header, has_begun, HEADER_HAS_BEGUN);
AGREES(header, switch_count, HEADER_SWITCH_COUNT);
AGREES(header, origin_ns, HEADER_ORIGIN_NS);
AGREES(header, end_ns, HEADER_END_NS);
AGREES(header, exit_ns, HEADER_EXIT_NS);
AGREES(header, reader_pid, HEADER_READER_PID);
AGREES(header, requests, HEADER_REQUESTS);
AGREES(header, last, HEADER_LAST_SHAPE);
AGREES(header, runtime_path, HEADER_RUNTIME_PATH);
AGREES(header, markers_path, HEADER_MARKERS_PATH);
AGREES(header, ring_path, HEADER_RING_PATH);
AGREES(header, first_tlb_entries, HEADER_FIRST_TLB_ENTRIES);
AGREES(header, captures, HEADER_CAPTURES);
AGREES(header, owners, HEADER_OWNERS);
AGREES(header, switch_ticks, HEADER_SWITCH_TICKS);
AGREES(header, form_buckets, HEADER_FORM_BUCKETS);
AGREES(header, forms, HEADER_FORMS);
AGREES(header, sources, HEADER_BLOCKS);
AGREES(header, instructions, HEADER_INSTRUCTIONS);
AGREES(header, last_caches, HEADER_LAST_CACHES);
AGREES(mailbox, answer, MAILBOX_ANSWER);
AGREES(mailbox, request, MAILBOX_REQUEST);
AGREES(mailbox, tid, MAILBOX_TID);
AGREES(mailbox, number, MAILBOX_NUMBER);
AGREES(mailbox, pc, MAILBOX_PC);
AGREES(mailbox, length, MAILBOX_LENGTH);
AGREES(context, registers, CONTEXT_REGISTERS);
AGREES(context, flags, CONTEXT_FLAGS);
AGREES(context, pc, CONTEXT_PC);
AGREES(context, spills, CONTEXT_SPILLS);
AGREES(context, self, CONTEXT_SELF);
AGREES(context, stack_top, CONTEXT_STACK);
AGREES(context, resume, CONTEXT_RESUME);
AGREES(context, pending_signal, CONTEXT_PENDING_SIGNAL);
AGREES(context, state, CONTEXT_STATE);
AGREES(context, mailbox, CONTEXT_MAILBOX);
AGREES(context, records, CONTEXT_RECORDS);
AGREES(context, strata_used, CONTEXT_STRATA_USED);
AGREES(context, is_measuring, CONTEXT_IS_MEASURING);
AGREES(context, traced, CONTEXT_TRACED);
AGREES(context, quiet, CONTEXT_QUIET);
AGREES(context, footprint_of, CONTEXT_FOOTPRINT_OF);
AGREES(context, footprints, CONTEXT_FOOTPRINTS);
AGREES(context, strata, CONTEXT_STRATA);
_Static_assert(sizeof(struct words) == 8 * WORD_COUNT && sizeof(struct stratum) == 8 * STRATUM_WORDS, "words");
_Static_assert(sizeof(struct context) <= CONTEXT_SIZE && sizeof(struct header) <= FIRST_CONTEXT, "sizes");

/* Calls a thread out of code that polls. The thread restores its limit with an exchange before it looks what has
 * changed, so that no later call is lost. */
static inline void call_out(struct context *context) { context->minus_limit = 0; }
static inline void accept_call(struct context *context) {
    __atomic_exchange_n(&context->minus_limit, -(u64)RECORDS_LIMIT, __ATOMIC_SEQ_CST);
}

/* shared.c */
extern struct header *header;
extern char shared_path[PATH_BYTES];
extern u64 address_space; /* Tells this process's lines from others' in the simulated caches. */
void *map_shared(const char *path, u64 offset, u64 size);
int attach(const char *path);
void take_new_address_space(void);
void notice(int bit);
u64 context_offset(u32 index);
struct context *context_at(u32 index);            /* NULL if it cannot be mapped. */
struct context *context_with_stack(u64 catchers); /* NULL if that is no catcher's stack. */
int is_server_gone(void);
u32 ask_server(struct context *context, u32 request); /* Returns the Answer. */
