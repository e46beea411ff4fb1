#include "model/variation.h"

#include "lib/base/string.h"
#include "model/hv/cpu.h"
#include "model/log.h"

static void set_all(enum registry_kind kind, bool on)
{
    for (struct registry_entry *entry = check_table; entry < check_table_end; entry++)
        if (entry->kind == kind)
            ((struct variation *)entry->item)->on = on;
}

static struct variation *find(enum registry_kind kind, const char *name, size_t length)
{
    for (struct registry_entry *entry = check_table; entry < check_table_end; entry++) {
        struct variation *variation = entry->item;

        if (entry->kind == kind && !strncmp(variation->name, name, length) && !variation->name[length])
            return variation;
    }
    model_error("no %s is named \"%.*s\"", kind == REGISTRY_FAULT ? "fault" : "quirk", (int)length, name);
}

void variations_select(enum registry_kind kind, const char *names)
{
    bool all = !strcmp(names, "all");

    set_all(kind, all);
    if (all || !strcmp(names, "none"))
        return;
    for (const char *comma; (comma = strchr(names, ',')); names = comma + 1)
        find(kind, names, comma - names)->on = true;
    find(kind, names, strlen(names))->on = true;
}

bool variations_any(enum registry_kind kind)
{
    for (struct registry_entry *entry = check_table; entry < check_table_end; entry++)
        if (entry->kind == kind && ((struct variation *)entry->item)->on)
            return true;
    return false;
}

bool faults_any_used_in(const char *source)
{
    for (struct registry_entry *entry = check_table; entry < check_table_end; entry++) {
        const struct fault_use *use = entry->item;

        if (entry->kind == REGISTRY_FAULT_USE && use->fault->on && !strcmp(use->source, source))
            return true;
    }
    return false;
}

/* SplitMix64, which gives unrelated streams for neighbouring seeds. */
uint64_t random_below(struct cpu *cpu, uint64_t limit)
{
    uint64_t mixed = cpu->random_state += 0x9e3779b97f4a7c15;

    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return limit ? (mixed ^ (mixed >> 31)) % limit : 0;
}

bool random_one_in(struct cpu *cpu, uint64_t odds)
{
    return random_below(cpu, odds) == 0;
}
