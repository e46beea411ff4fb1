#include "boot/uefi/screen.h"

#include "boot/run.h"
#include "boot/text.h"
#include "boot/uefi/display.h"
#include "boot/uefi/findings.h"
#include "boot/uefi/firmware.h"

enum {
    ROW_TITLE = 0,
    ROW_PLATFORM = 1,
    ROW_GROUP_HEADING = 2,
    ROW_GROUPS = 3,
    ROW_FINDINGS_HEADING = 10,
    ROW_FINDINGS = 11,
    ROW_SAVED = 22,
    ROW_STATUS = 23,
    ROW_PROMPT = 24,
};

#define GROUP_ROWS    (ROW_FINDINGS_HEADING - ROW_GROUPS)
#define GROUP_WIDTH   40
#define FINDINGS_ROWS (ROW_SAVED - ROW_FINDINGS)

#define PLAIN   EFI_LIGHTGRAY
#define BRIGHT  EFI_WHITE
#define HEADING (EFI_BLACK | EFI_BACKGROUND_LIGHTGRAY)
#define TITLE   (EFI_WHITE | EFI_BACKGROUND_BLUE)

struct group {
    char name[10];
    unsigned counts[OUTCOME_FAIL + 1];
    enum outcome worst;
};

static const uint8_t outcome_colours[] = {
    [OUTCOME_NONE] = EFI_LIGHTCYAN,     [OUTCOME_SKIP] = PLAIN,
    [OUTCOME_PASS] = EFI_LIGHTGREEN,    [OUTCOME_ADVISORY] = EFI_YELLOW,
    [OUTCOME_ERROR] = EFI_LIGHTMAGENTA, [OUTCOME_FAIL] = EFI_LIGHTRED,
};

static bool present;
static struct group groups[2 * GROUP_ROWS];
static unsigned group_count;
static unsigned check_number, check_total;
static char check_cpus[DISPLAY_COLUMNS];
static unsigned first_shown;
static char hypervisor[20], verdict_text[DISPLAY_COLUMNS];

static PRINTF_LIKE(3) void put_row(unsigned row, uint8_t colour, const char *pattern, ...)
{
    char text[DISPLAY_COLUMNS + 1] = " ";
    va_list arguments;

    va_start(arguments, pattern);
    format_list(text + 1, sizeof(text) - 1, pattern, arguments);
    va_end(arguments);
    display_put(row, 0, DISPLAY_COLUMNS, colour, text);
}

static void draw_groups(void)
{
    static const struct {
        enum outcome outcome;
        int width;
    } columns[] = {
        {OUTCOME_PASS, 5}, {OUTCOME_FAIL, 5}, {OUTCOME_ADVISORY, 9}, {OUTCOME_SKIP, 5}, {OUTCOME_ERROR, 6}};

    for (unsigned i = 0; i < group_count; i++) {
        unsigned column = i / GROUP_ROWS * GROUP_WIDTH;
        char text[GROUP_WIDTH];

        if (i % GROUP_ROWS == 0)
            display_put(ROW_GROUP_HEADING, column, GROUP_WIDTH, HEADING,
                        " Group    Pass Fail Advisory Skip Error");
        format(text, sizeof(text), " %-8s", groups[i].name);
        for (size_t j = 0; j < ARRAY_SIZE(columns); j++) {
            unsigned count = groups[i].counts[columns[j].outcome];

            if (count)
                format_append(text, sizeof(text), "%*u", columns[j].width, count);
            else
                format_append(text, sizeof(text), "%*s", columns[j].width, "");
        }
        display_put(ROW_GROUPS + i % GROUP_ROWS, column, GROUP_WIDTH, outcome_colours[groups[i].worst], text);
    }
}

static void draw_findings(void)
{
    unsigned total = findings_row_count();

    if (total > FINDINGS_ROWS)
        put_row(ROW_FINDINGS_HEADING, HEADING, "Findings (lines %u-%u of %u)", first_shown + 1,
                first_shown + FINDINGS_ROWS, total);
    else
        put_row(ROW_FINDINGS_HEADING, HEADING, total ? "Findings" : "No findings");
    for (unsigned i = 0; i < FINDINGS_ROWS; i++) {
        const struct findings_row *row = findings_row(first_shown + i);

        put_row(ROW_FINDINGS + i, row && row->is_first ? outcome_colours[row->outcome] : PLAIN, "%s",
                row ? row->text : "");
    }
}

void screen_open(bool avoid_serial)
{
    present = display_open(avoid_serial);
    put_row(ROW_TITLE, TITLE, "pmucheck " PMUCHECK_VERSION);
}

/* The report's "0 of 8" would read as if none were tested. */
static void show_platform(const char *cpus)
{
    const char *space = strchr(cpus, ' '), *total = space;

    if (space && text_skip_prefix(&total, " of "))
        put_row(ROW_PLATFORM, PLAIN, "Hypervisor: %s   CPUs: %s   Tested: CPU %.*s", hypervisor, total,
                (int)(space - cpus), cpus);
}

static void show_running(const char *name)
{
    draw_groups();
    put_row(ROW_STATUS, BRIGHT, "Check %3u of %u: %s", check_number, check_total, name);
}

void screen_report_line(const char *line)
{
    if (!present)
        return;
    if (text_skip_prefix(&line, RUN_LINE_PREFIX))
        show_running(line);
    else if (text_skip_prefix(&line, INVENTORY_LINE_PREFIX))
        put_row(ROW_STATUS, BRIGHT, "Waking the other CPUs. If this hangs, set cpus=boot.");
    else if (text_skip_prefix(&line, "# cpu: "))
        put_row(ROW_TITLE, TITLE, "pmucheck " PMUCHECK_VERSION "   %s", line);
    else if (text_skip_prefix(&line, "# hypervisor: "))
        format(hypervisor, sizeof(hypervisor), "%s", line);
    else if (text_skip_prefix(&line, "# cpus: "))
        show_platform(line);
    else if (text_skip_prefix(&line, "  cpus: \""))
        format(check_cpus, sizeof(check_cpus), "%.*s", (int)strlen(line) - 1, line);
    else if (text_skip_prefix(&line, "# warning: "))
        findings_add_text(OUTCOME_NONE, "WARNING", line);
    else if (text_skip_prefix(&line, "Bail out! "))
        findings_add_text(OUTCOME_ERROR, "NOTHING WAS TESTED", line);
    else if (text_skip_prefix(&line, "# verdict: "))
        format(verdict_text, sizeof(verdict_text), "%s", line);
}

void screen_check_starting(unsigned number, unsigned total)
{
    check_number = number;
    check_total = total;
    check_cpus[0] = '\0';
}

static struct group *group_of(const char *check_name)
{
    const char *dot = strchr(check_name, '.');
    struct group wanted = {0};

    format(wanted.name, sizeof(wanted.name), "%.*s", dot ? (int)(dot - check_name) : 0, check_name);
    for (unsigned i = 0; i < group_count; i++)
        if (!strcmp(groups[i].name, wanted.name))
            return &groups[i];
    if (group_count == ARRAY_SIZE(groups))
        return NULL;
    groups[group_count] = wanted;
    return &groups[group_count++];
}

void screen_check_finished(const struct check *check, const struct result *result)
{
    if (!present)
        return;
    struct group *group = group_of(check->name);

    if (group) {
        group->counts[result->outcome]++;
        if (result->outcome > group->worst)
            group->worst = result->outcome;
    }
    findings_add_result(check, result, check_cpus);
}

void screen_finish(enum verdict verdict, const char *saved_as)
{
    uint8_t colour = verdict == VERDICT_PASS   ? EFI_WHITE | EFI_BACKGROUND_GREEN
                     : verdict == VERDICT_FAIL ? EFI_WHITE | EFI_BACKGROUND_RED
                                               : EFI_BLACK | EFI_BACKGROUND_BROWN;

    if (!present)
        return;
    if (verdict == VERDICT_NO_PMU)
        findings_add_lead(
            "NO-PMU",
            "This machine offers no performance counters. In a virtual machine, switch on its virtual PMU.");
    draw_groups();
    draw_findings();
    if (saved_as)
        put_row(ROW_SAVED, BRIGHT, "The report is on the boot volume, as \\%s", saved_as);
    else
        put_row(ROW_SAVED, EFI_YELLOW, "The report is not saved on the boot volume.");
    put_row(ROW_STATUS, colour, "Verdict: %s", verdict_text);
}

/* By how many rows the key moves the findings, or 0. */
static int scroll_step(EFI_INPUT_KEY key)
{
    switch (key.ScanCode) {
    case SCAN_UP:
        return -1;
    case SCAN_DOWN:
        return 1;
    case SCAN_PAGE_UP:
        return -FINDINGS_ROWS;
    case SCAN_PAGE_DOWN:
        return FINDINGS_ROWS;
    default:
        return 0;
    }
}

/* False if there is no keyboard to wait for. */
static bool next_key(EFI_INPUT_KEY *key)
{
    SIMPLE_INPUT_INTERFACE *input = firmware_table->ConIn;
    UINTN which;

    while (input && boot_services->WaitForEvent(1, &input->WaitForKey, &which) == EFI_SUCCESS)
        if (input->ReadKeyStroke(input, key) == EFI_SUCCESS)
            return true;
    return false;
}

/* A key pressed during the run must not dismiss the verdict. The bound is for a key that is stuck. */
static void forget_keys(void)
{
    SIMPLE_INPUT_INTERFACE *input = firmware_table->ConIn;
    EFI_INPUT_KEY key;

    for (unsigned left = 1024; input && left && input->ReadKeyStroke(input, &key) == EFI_SUCCESS;)
        left--;
}

void screen_wait(void)
{
    unsigned hidden = (unsigned)max_u64(findings_row_count(), FINDINGS_ROWS) - FINDINGS_ROWS;
    EFI_INPUT_KEY key;

    forget_keys();
    put_row(ROW_PROMPT, PLAIN,
            hidden ? "Up, Down, PgUp and PgDn scroll the findings. Any other key leaves pmucheck."
                   : "Press any key to leave pmucheck.");
    while (next_key(&key) && scroll_step(key)) {
        int wanted = (int)first_shown + scroll_step(key);

        first_shown = wanted < 0 ? 0 : (unsigned)min_u64((unsigned)wanted, hidden);
        draw_findings();
    }
    put_row(ROW_PROMPT, PLAIN, " ");
}
