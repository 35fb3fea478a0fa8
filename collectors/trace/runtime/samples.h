/* Each thread has a timer, by whose signal it samples itself and follows the schedule. */
#pragma once
#include "code.h"

/* The last signal, which programs seldom use. One that is sent to the program still reaches it. */
enum { TICK_SIGNAL = 64 };
#define TICK_BIT (1ul << (TICK_SIGNAL - 1))

/* Where a tick found a thread. With no mark, it was in the runtime. */
struct whereabouts {
    const struct translation *translation;
    const struct mark *mark;
    u64 registers[REGISTER_COUNT], cursor;
    int is_exact;
};

/* samples.c */
void open_ring(void);
void tell_of_process(const struct context *context, u32 parent);
void tell_of_mapping(const struct context *context, const struct mapping *mapping, const char *path);
u64 tick_now(void);
int start_ticks(struct context *context, u64 after_tick);
void stop_ticks(struct context *context);
void set_timer(const struct context *context); /* For the next tick. */
void clear_timer(const struct context *context);
void retry_soon(struct context *context);
int is_own_tick(const struct context *context, const struct signal_info *info);
void take_sample(struct context *context, const struct whereabouts *where); /* If one is due. */
void note_measured_ticks(u64 first, u64 end);

/* The back end's probes.c */
void probe_speed(u64 tick, u64 ns, u64 cycles);
void probe_registers(const struct whereabouts *where);
void probe_operands(const struct user_context *user, u32 account);

/* schedule.c */
void start_schedule(void);
void follow_schedule(struct context *context, u64 tick, int is_at_work);
int should_trace(void);
