/* Units, listeners, faults and quirks enter one table from their own files; the linker gathers it. */
#pragma once

enum registry_kind {
    REGISTRY_UNIT,
    REGISTRY_LISTENER,
    REGISTRY_FAULT,
    REGISTRY_QUIRK,
    REGISTRY_FAULT_USE,
};

struct registry_entry {
    enum registry_kind kind;
    void *item;
};

/* The model is linked by the payload's script, and borrows the table in which that keeps its checks. */
#pragma GCC visibility push(hidden)
extern struct registry_entry check_table[], check_table_end[];
#pragma GCC visibility pop

#define REGISTER(kind, item)                                                                                 \
    static struct registry_entry item##_entry                                                                \
        __attribute__((used, section(".checks"), aligned(8))) = {kind, &(item)}
