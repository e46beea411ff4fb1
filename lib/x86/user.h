/*
 * Round trips to ring 3. A routine there runs from .usertext with interrupts off and no memory of its own,
 * not even a stack. NMIs and exceptions are taken as anywhere else.
 */
#pragma once

#include "lib/x86/interrupt.h"

enum user_gate {
    USER_BY_SYSCALL,   /* out by SYSRET, back by SYSCALL */
    USER_BY_INTERRUPT, /* out by IRET, back by INT n */
    USER_GATES
};

/* Each iteration of the loops in either ring. */
#define USER_LOOP_INSTRUCTIONS 4
#define USER_LOOP_SIZE         7 /* in bytes; the way back to ring 0 follows */

/* One round: go out to ring 3, loop there, come back, and loop in ring 0. Each loop runs at least once. */
struct user_round_trip {
    uint64_t user_iterations, kernel_iterations;
    const char *routine;
    uint64_t gate; /* enum user_gate */
};

/* Opens both gates, and turns SMEP and SMAP on where they exist, until the check ends. */
void user_prepare(void);

struct user_round_trip user_plan(enum user_gate gate, uint64_t user_iterations, uint64_t kernel_iterations);

/* Takes a struct user_round_trip, in the shape that window_run() wants. It returns with interrupts off. */
void user_round_trip(uint64_t rounds, void *trip);

/* "SYSCALL" or "INT". */
const char *user_gate_name(enum user_gate gate);

bool user_owns(uint64_t address);

/*
 * How many instructions of a one-round trip by SYSCALL had retired, since it reached ring 3, when `frame`
 * interrupted it. False if the frame is in neither loop.
 */
bool user_progress(const struct user_round_trip *trip, const struct interrupt_frame *frame,
                   uint64_t *retired);

/* Lets an interrupt handler skip the rest of the loop in ring 0. */
void user_skip_kernel_loop(struct interrupt_frame *frame);

/* Runs user_rdpmc, user_rdmsr or user_wrmsr (of 0) on a register. Returns the vector, or NO_FAULT. */
int user_probe(const char *routine, uint32_t index, uint64_t *value);

/* Ring-3 routines. All but user_loop_interrupt return by SYSCALL. user_loop_cpuid has a CPUID in its loop. */
extern const char user_loop_syscall[], user_loop_interrupt[], user_loop_cpuid[];
extern const char user_rdpmc[], user_rdmsr[], user_wrmsr[];
/* In ring 0: the last instruction before ring 3, for each gate, and the first one after it. */
extern const char user_sysret[], user_iret[], user_kernel_entry[];
