#include "lib/x86/msr.h"

#include "lib/x86/cpu.h"
#include "lib/x86/trace.h"

/* Kept out of journal_entry(), which runs while counters do and so should be short. */
__attribute__((noinline)) static struct msr_journal_entry *add_entry(struct msr_journal *journal,
                                                                     unsigned slot, uint32_t index)
{
    struct msr_journal_entry *entry = &journal->entries[slot];

    if (journal->count == MSR_JOURNAL_SIZE - 1)
        cpu_abandon(&(struct cpu_stop){.cause = STOP_OUT_OF_ROOM});
    *entry = (struct msr_journal_entry){.index = index, .used = true};

    uint64_t position = trace_position;
    entry->vector = (int16_t)msr_read(index, &entry->value);
    trace_at(position)->aside = true;
    journal->order[journal->count++] = (uint16_t)slot;
    return entry;
}

static struct msr_journal_entry *journal_entry(uint32_t index)
{
    struct msr_journal *journal = &cpu_current()->journal;

    for (unsigned slot = (index * 0x9e3779b1U >> 16) % MSR_JOURNAL_SIZE;;
         slot = (slot + 1) % MSR_JOURNAL_SIZE) {
        if (!journal->entries[slot].used)
            return add_entry(journal, slot, index);
        if (journal->entries[slot].index == index)
            return &journal->entries[slot];
    }
}

void msr_preserve(uint32_t index)
{
    journal_entry(index);
}

int msr_read_original(uint32_t index, uint64_t *value)
{
    const struct msr_journal_entry *entry = journal_entry(index);

    if (entry->vector == NO_FAULT)
        *value = entry->value;
    return entry->vector;
}

int msr_preserve_and_read(uint32_t index, uint64_t *value)
{
    unsigned known = cpu_current()->journal.count;
    int vector = msr_read_original(index, value);

    return cpu_current()->journal.count > known ? vector : msr_read(index, value);
}

int msr_write(uint32_t index, uint64_t value)
{
    msr_preserve(index);
    return msr_write_no_restore(index, value);
}

void msr_set(uint32_t index, uint64_t value)
{
    msr_preserve(index);
    msr_set_no_restore(index, value);
}

_Noreturn void msr_read_faulted(uint32_t index, int vector)
{
    cpu_abandon(&(struct cpu_stop){.cause = STOP_READ_FAULT, .vector = vector, .msr = index});
}

_Noreturn void msr_write_faulted(uint32_t index, uint64_t value, int vector)
{
    cpu_abandon(
        &(struct cpu_stop){.cause = STOP_WRITE_FAULT, .vector = vector, .msr = index, .value = value});
}

void msr_roll_back(void)
{
    struct msr_journal *journal = &cpu_current()->journal;

    while (journal->count) {
        struct msr_journal_entry *entry = &journal->entries[journal->order[--journal->count]];
        uint64_t now = 0;

        if (entry->vector == NO_FAULT && (msr_read(entry->index, &now) != NO_FAULT || now != entry->value))
            msr_write_no_restore(entry->index, entry->value);
        entry->used = false;
    }
}
