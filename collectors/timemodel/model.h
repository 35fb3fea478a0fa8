/* What the parts of the model share. native.py has these structures too, and layout.py the macros. */
#pragma once
#include <stdint.h>

enum { LINE_BYTES = 64, PAGE_BYTES = 4096, LEVELS = 4, DRAM = LEVELS - 1, SOURCES = 4, ADDRESSING = 2, RESULTS = 3 };
/* A store is still on its way to L1 for about so many steps. */
enum { RECENT_STEPS = 48 };

struct event {
    uint64_t address;
    uint32_t number; /* For a block, that of its first operation; or else the bytes. */
    uint16_t flags, age;
};

/* What it asks of the core: its unit is busy for so many cycles, and it takes so many slots as it issues. */
struct cost {
    uint8_t latency, unit, busy, slots;
};

/* One instruction of a block. The next one in the list follows it, unless this one is the last. */
struct operation {
    uint32_t flags;
    int32_t place;          /* The same for one instruction in blocks that overlap. */
    int32_t function, loop; /* The second is -1 outside loops. */
    struct cost cost;
    uint8_t kind, accesses, is_last, lanes; /* So many of its loop's iterations would fit a vector. */
    uint8_t together;                       /* So many would fit one iteration of an interleaved vector loop. */
    uint8_t elements;                       /* In each of the vectors that its loop has now. */
    uint8_t sources[SOURCES], addressing[ADDRESSING], results[RESULTS];
    uint8_t vector_bytes, element_bytes;
    uint8_t line; /* The low bits of the number of its line of code. */
};

/* One execution. Steps go by their index, and the first stands for all that came before the window. */
struct step {
    uint64_t address;
    int32_t operation;
    int32_t sources[SOURCES], addressing[ADDRESSING], store; /* The steps that it needs. */
    int32_t filled_by;                                       /* The miss that brought its line. */
    int32_t iteration, run; /* The first step of its loop's iteration, and of the loop since it was entered. */
    uint32_t flags;
    struct cost cost;
    uint16_t number, trips; /* Of its iteration in the run, and of all. */
    uint16_t age;
    uint8_t kind, level, bytes, used_bytes; /* Of a missed line, while it stays. */
};

/* Times are in cycles. */
struct core {
    double width, vector_width, taken_branches, call, indirect, refill, masked_store;
    int32_t reorder_buffer, integer_scheduler, vector_scheduler, load_queue, store_queue;
    int32_t load, vector_load, forward, vector_forward, blocked_forward, far_page;
    int32_t cached_lines[2], first_sets;
    double walk[LEVELS], walkers, same_set, same_set_store, exposed_share;
    double latency[LEVELS], read[LEVELS], write[LEVELS], scattered[LEVELS], stream;
    struct cost multiply, fma, integer_multiply;
    uint8_t units[UNITS];
};

/* steps.c. Returns how many steps there are, or 0 for want of memory. */
int32_t link_steps(const struct event *events, int32_t event_count, const struct operation *operations, int32_t places,
                   struct step *steps, int32_t room);

/* rewrites.c */
void rewrite(struct step *steps, int32_t count, const struct operation *operations, struct core *core,
             uint32_t changes);

/* pipeline.c. Adds to each operation's cycles those from the retirement before each of its steps to its own, from
 * the step `first` on. Returns 0 for want of memory. */
int simulate(const struct step *steps, int32_t count, int32_t first, const struct operation *operations,
             const struct core *core, uint32_t changes, double *cycles);

static inline uint32_t hash_of(uint64_t number, int bits) { return number * 0x9e3779b97f4a7c15 >> (64 - bits); }
