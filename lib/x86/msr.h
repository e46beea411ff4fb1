/*
 * MSR access while the CPU is taken over. A register's value is saved before its first write, and
 * restored when the job ends, newest first.
 */
#pragma once

#include "lib/x86/fault.h"

/* Probes. Each returns the vector or NO_FAULT, and leaves *value alone after a fault. */
int msr_read(uint32_t index, uint64_t *value);
int msr_write(uint32_t index, uint64_t value);
int msr_rdpmc(uint32_t index, uint64_t *value);

/* For a register whose absence means the same as 0. Anything else must look at the vector. */
static inline uint64_t msr_read_or_zero(uint32_t index)
{
    uint64_t value = 0;

    msr_read(index, &value);
    return value;
}

/* A write that is not undone: for command registers, such as GLOBAL_STATUS_RESET. */
int msr_write_no_restore(uint32_t index, uint64_t value);

/* For registers that CPUID enumerates. A fault ends the check, with a finding that names the access. */
uint64_t msr_get(uint32_t index);
void msr_set(uint32_t index, uint64_t value);
void msr_set_no_restore(uint32_t index, uint64_t value); /* not undone, like msr_write_no_restore() */

/* How msr_get() and msr_set() end the check after a fault. */
_Noreturn void msr_read_faulted(uint32_t index, int vector);
_Noreturn void msr_write_faulted(uint32_t index, uint64_t value, int vector);

/* Saves a register that assembly code or the hardware is about to change. */
void msr_preserve(uint32_t index);

/* msr_preserve() and msr_read() in one access, and so one VM exit. */
int msr_preserve_and_read(uint32_t index, uint64_t *value);

/* Reads what the register held when the CPU was taken over. */
int msr_read_original(uint32_t index, uint64_t *value);

#define MSR_JOURNAL_SIZE 512

struct msr_journal {
    struct msr_journal_entry {
        uint32_t index;
        int16_t vector;
        bool used;
        uint64_t value;
    } entries[MSR_JOURNAL_SIZE]; /* hashed, since writes happen while counters run */
    uint16_t order[MSR_JOURNAL_SIZE];
    unsigned count;
};

void msr_roll_back(void);
