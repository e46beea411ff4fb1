#include "boot/uefi/history.h"

#include "boot/text.h"
#include "lib/base/format.h"

#define HIGHEST_NUMBER 999999999

void history_format_name(struct report_name name, char text[HISTORY_NAME_SIZE])
{
    format(text, HISTORY_NAME_SIZE, "%04u-%08x.tap", name.number, name.machine);
}

bool history_parse_name(const char *text, struct report_name *name)
{
    char canonical[HISTORY_NAME_SIZE];
    const char *next = text;
    uint64_t number, machine;

    if (!text_take_digits(&next, 10, &number) || number > HIGHEST_NUMBER || !text_skip_prefix(&next, "-") ||
        !text_take_digits(&next, 16, &machine))
        return false;
    *name = (struct report_name){(unsigned)number, (uint32_t)machine};
    history_format_name(*name, canonical);
    return !strcmp(text, canonical);
}

static bool starts_with(const char *line, size_t length, const char *prefix)
{
    return length >= strlen(prefix) && !memcmp(line, prefix, strlen(prefix));
}

static enum report_ending stopped_in(const char *name, size_t length, char *check, size_t size)
{
    if (!length || length >= size)
        return REPORT_TELLS_NOTHING;
    for (size_t i = 0; i < length; i++)
        if (!name[i] || !strchr("abcdefghijklmnopqrstuvwxyz0123456789.-_", name[i]))
            return REPORT_TELLS_NOTHING;
    format(check, size, "%.*s", (int)length, name);
    return REPORT_STOPPED_IN_CHECK;
}

enum report_ending history_read_ending(const char *tail, size_t size, char *check, size_t check_size)
{
    enum report_ending ending = REPORT_TELLS_NOTHING;
    const size_t skipped = strlen(RUN_LINE_PREFIX);
    const char *line = tail;

    /* A line that was cut short does not count. */
    for (const char *end = tail; end < tail + size; end++) {
        if (*end != '\r' && *end != '\n')
            continue;
        size_t length = (size_t)(end - line);

        if (starts_with(line, length, RUN_LINE_PREFIX))
            ending = stopped_in(line + skipped, length - skipped, check, check_size);
        else if (starts_with(line, length, INVENTORY_LINE_PREFIX))
            ending = stopped_in(INVENTORY_CHECK, strlen(INVENTORY_CHECK), check, check_size);
        else if (starts_with(line, length, "ok ") || starts_with(line, length, "not ok ") ||
                 starts_with(line, length, "# version: ") ||
                 starts_with(line, length, "# verdict: INCOMPLETE (bad options)"))
            ending = REPORT_TELLS_NOTHING;
        else if (starts_with(line, length, "# verdict: "))
            ending = REPORT_FINISHED;
        line = end + 1;
    }
    return ending;
}
