#include "boot/settings.h"

#include "boot/text.h"
#include "lib/base/cpu_set.h"
#include "lib/base/format.h"

#define DEFAULT_EFFORT 1
#define DEFAULT_SEED   1
#define EFFORT_LIMIT   1000
#define SOAK_LIMIT     (7 * 24 * 3600)
#define LOWEST_BAUD    1200
#define HIGHEST_BAUD   115200
#define SWITCH         "on or off"
#define GLOBS          "globs of check names with commas between, such as pebs.*,lbr.chain (4095 characters at most)"
#define NAME           "a word of 1 to 79 characters"

struct key {
    const char *name;
    const char *choices;
    bool (*set)(void *field, const char *value);
    size_t offset; /* of that field in struct settings */
};

static bool take_number(const char **text, uint64_t lowest, uint64_t highest, uint64_t *number)
{
    unsigned base = text_skip_prefix(text, "0x") ? 16 : 10;

    return text_take_digits(text, base, number) && *number >= lowest && *number <= highest;
}

static int index_of(const char *value, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!strcmp(value, words[i]))
            return (int)i;
    return -1;
}

static bool set_switch(void *flag, const char *value)
{
    static const char *const off_then_on[] = {"off", "on", "no", "yes", "false", "true", "0", "1"};
    int index = index_of(value, off_then_on, ARRAY_SIZE(off_then_on));

    if (index >= 0)
        *(bool *)flag = index % 2;
    return index >= 0;
}

static bool set_globs(void *field, const char *value)
{
    char *globs = field;
    size_t length = 0;

    if (strlen(value) >= OPTIONS_GLOBS_SIZE)
        return false;
    for (const char *at = value; *at; at++)
        if (!(*at >= 'a' && *at <= 'z') && !strchr("0123456789*?.-_,", *at))
            return false;
    /* A comma counts only between two globs. */
    for (; *value; value++)
        if (*value != ',' || (length && value[1] && value[1] != ','))
            globs[length++] = *value;
    globs[length] = '\0';
    return true;
}

static const char *const cpu_choices[] = {
    [CPUS_ONE_OF_EACH_TYPE] = "types",
    [CPUS_BOOT] = "boot",
    [CPUS_ALL] = "all",
};

static bool set_cpus(void *field, const char *value)
{
    struct options *run = field;
    struct cpu_set listed = {0};
    int choice = index_of(value, cpu_choices, ARRAY_SIZE(cpu_choices));

    if (choice < 0) {
        do {
            uint64_t first, last;

            if (!take_number(&value, 0, CPU_LIMIT - 1, &first))
                return false;
            last = first;
            if (text_skip_prefix(&value, "-") && !take_number(&value, first, CPU_LIMIT - 1, &last))
                return false;
            for (uint64_t cpu = first; cpu <= last; cpu++)
                cpu_set_add(&listed, (unsigned)cpu);
        } while (text_skip_prefix(&value, ",") && *value);
        if (*value)
            return false;
    }
    run->cpus = choice < 0 ? CPUS_LISTED : (enum cpu_choice)choice;
    run->listed_cpus = listed;
    return true;
}

static bool set_effort(void *field, const char *value)
{
    uint64_t effort;

    if (!take_number(&value, 1, EFFORT_LIMIT, &effort) || *value)
        return false;
    *(unsigned *)field = (unsigned)effort;
    return true;
}

static bool set_seed(void *field, const char *value)
{
    uint64_t seed;

    if (!take_number(&value, 0, UINT64_MAX, &seed) || *value)
        return false;
    *(uint64_t *)field = seed;
    return true;
}

static bool set_soak(void *field, const char *value)
{
    uint64_t seconds;

    if (!take_number(&value, 0, SOAK_LIMIT, &seconds))
        return false;
    if (text_skip_prefix(&value, "h"))
        seconds *= 3600;
    else if (text_skip_prefix(&value, "m"))
        seconds *= 60;
    else
        text_skip_prefix(&value, "s");
    if (*value || seconds > SOAK_LIMIT)
        return false;
    *(unsigned *)field = (unsigned)seconds;
    return true;
}

/* Hexadecimal only, or serial=9600 would write to whatever device has port 9600. */
static bool take_address(const char **text, uint64_t lowest, uint64_t highest, uint64_t *address)
{
    return !strncmp(*text, "0x", 2) && take_number(text, lowest, highest, address) && *address % 8 == 0;
}

static bool take_mmio_address(const char **text, uint64_t *address)
{
    return take_address(text, PAGE_SIZE, BITS(51, 5), address);
}

static bool take_serial_port(const char **text, struct serial_choice *choice)
{
    static const struct {
        const char *name;
        struct serial_choice choice;
    } named[] = {
        {"auto", {.kind = SERIAL_AUTO}},
        {"off", {.kind = SERIAL_OFF}},
        {"firmware", {.kind = SERIAL_FIRMWARE}},
        {"com1", {.kind = SERIAL_PORT, .address = 0x3f8}},
        {"com2", {.kind = SERIAL_PORT, .address = 0x2f8}},
        {"com3", {.kind = SERIAL_PORT, .address = 0x3e8}},
        {"com4", {.kind = SERIAL_PORT, .address = 0x2e8}},
    };

    if (text_skip_prefix(text, "virtio")) {
        choice->kind = SERIAL_VIRTIO;
        return !text_skip_prefix(text, ":") || take_mmio_address(text, &choice->address);
    }
    for (size_t i = 0; i < ARRAY_SIZE(named); i++) {
        if (text_skip_prefix(text, named[i].name)) {
            *choice = named[i].choice;
            return true;
        }
    }
    choice->kind = text_skip_prefix(text, "mmio:")     ? SERIAL_MMIO
                   : text_skip_prefix(text, "mmio32:") ? SERIAL_MMIO32
                                                       : SERIAL_PORT;
    if (choice->kind == SERIAL_PORT)
        return take_address(text, 0x100, 0xfff8, &choice->address);
    return take_mmio_address(text, &choice->address);
}

static bool set_serial(void *field, const char *value)
{
    struct serial_choice choice = {0};
    uint64_t baud = 0;

    if (!take_serial_port(&value, &choice))
        return false;
    if (text_skip_prefix(&value, ",") &&
        (!take_number(&value, LOWEST_BAUD, HIGHEST_BAUD, &baud) || HIGHEST_BAUD % baud))
        return false;
    if (*value)
        return false;
    choice.baud = (unsigned)baud;
    *(struct serial_choice *)field = choice;
    return true;
}

static bool set_end(void *field, const char *value)
{
    static const char *const endings[] = {
        [END_WAIT] = "wait",
        [END_RETURN] = "return",
        [END_POWEROFF] = "poweroff",
        [END_REBOOT] = "reboot",
    };
    int index = index_of(value, endings, ARRAY_SIZE(endings));

    if (index >= 0)
        *(enum ending *)field = (enum ending)index;
    return index >= 0;
}

static bool set_name(void *name, const char *value)
{
    if (!*value || strlen(value) >= OPTIONS_NAME_SIZE)
        return false;
    format(name, OPTIONS_NAME_SIZE, "%s", value);
    return true;
}

#define FIELD(member) offsetof(struct settings, member)

static const struct key keys[] = {
    {"only", GLOBS, set_globs, FIELD(run.only)},
    {"skip", GLOBS, set_globs, FIELD(run.skip)},
    {"cpus", "types, boot, all, or a list such as 0,4-7 with numbers up to 4095", set_cpus, FIELD(run)},
    {"effort", "a number from 1 to 1000", set_effort, FIELD(run.effort)},
    {"soak", "a time such as 90, 90s, 15m or 8h, up to 168h", set_soak, FIELD(run.soak_seconds)},
    {"seed", "a decimal or 0x number of up to 64 bits", set_seed, FIELD(run.seed)},
    {"counting", SWITCH, set_switch, FIELD(run.counting)},
    {"hazards", SWITCH, set_switch, FIELD(run.hazards)},
    {"lock-vmx", SWITCH, set_switch, FIELD(run.lock_vmx)},
    {"verbose", SWITCH, set_switch, FIELD(run.verbose)},
    {"trace", SWITCH, set_switch, FIELD(run.trace)},
    {"script", "a file's name of up to 79 characters, with no spaces", set_name, FIELD(script_name)},
    {"serial",
     "auto, off, firmware, com1 to com4, 0xPORT, mmio:0xADDRESS, mmio32:0xADDRESS or virtio[:0xADDRESS], and optionally a baud rate from 1200 to 115200, as in com2,57600",
     set_serial, FIELD(serial)},
    {"save", SWITCH, set_switch, FIELD(save)},
    {"end", "wait, return, poweroff or reboot", set_end, FIELD(end)},
    {"label", NAME, set_name, FIELD(run.label)},
    {"host-kernel", NAME, set_name, FIELD(run.host_kernel)},
    {"host-qemu", NAME, set_name, FIELD(run.host_qemu)},
    {"host-xen", NAME, set_name, FIELD(run.host_xen)},
    {"emulated-host", NAME, set_name, FIELD(run.emulated_host)},
};

void settings_reset(struct settings *settings)
{
    memset(settings, 0, sizeof(*settings));
    settings->run.effort = DEFAULT_EFFORT;
    settings->run.seed = DEFAULT_SEED;
    settings->run.counting = true;
    settings->save = true;
}

bool settings_set(struct settings *settings, const char *name, const char *value, char *why, size_t size)
{
    for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        if (strcmp(name, key->name) != 0)
            continue;
        if (value && key->set((char *)settings + key->offset, value))
            return true;
        if (value)
            format(why, size, "bad value '%.40s' for %s; use %s", value, name, key->choices);
        else
            format(why, size, "%s needs a value, as %s=VALUE; use %s", name, name, key->choices);
        return false;
    }
    format(why, size, "unknown option '%.40s'; the options are", name);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        format_append(why, size, "%s %s", i ? "," : "", keys[i].name);
    return false;
}

void settings_describe(const struct settings *settings, char *text, size_t size)
{
    const struct options *run = &settings->run;
    char list[256];

    text[0] = '\0';
    if (run->only[0])
        format_append(text, size, " only=%s", run->only);
    if (run->skip[0])
        format_append(text, size, " skip=%s", run->skip);
    if (run->cpus == CPUS_LISTED)
        format_append(text, size, " cpus=%s", cpu_set_format(&run->listed_cpus, list, sizeof(list)));
    else if (run->cpus != CPUS_ONE_OF_EACH_TYPE)
        format_append(text, size, " cpus=%s", cpu_choices[run->cpus]);
    if (run->effort != DEFAULT_EFFORT)
        format_append(text, size, " effort=%u", run->effort);
    if (run->soak_seconds)
        format_append(text, size, " soak=%u", run->soak_seconds);
    if (run->seed != DEFAULT_SEED)
        format_append(text, size, " seed=%lu", run->seed);
    if (settings->script_name[0])
        format_append(text, size, " script=%s", settings->script_name);
    format_append(text, size, "%s%s%s%s%s", run->counting ? "" : " counting=off",
                  run->hazards ? " hazards=on" : "", run->lock_vmx ? " lock-vmx=on" : "",
                  run->verbose ? " verbose=on" : "", run->trace ? " trace=on" : "");
    if (text[0])
        memmove(text, text + 1, strlen(text));
    else
        format(text, size, "defaults");
}
