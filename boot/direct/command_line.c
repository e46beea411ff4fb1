#include "boot/direct/command_line.h"

#include "boot/config.h"
#include "boot/text.h"
#include "lib/base/format.h"

#define FILE_SUFFIX ".elf"

struct word {
    char *start, *end;
};

static bool is_space(char character)
{
    return character == ' ' || character == '\t' || character == '\n' || character == '\r';
}

/* Empty at the end of the text. */
static struct word next_word(char *text)
{
    while (is_space(*text))
        text++;
    struct word word = {text, text};

    while (*word.end && !is_space(*word.end))
        word.end++;
    return word;
}

static size_t length_of(struct word word)
{
    return (size_t)(word.end - word.start);
}

static bool ends_with(struct word word, const char *suffix)
{
    return length_of(word) >= strlen(suffix) && !memcmp(word.end - strlen(suffix), suffix, strlen(suffix));
}

static bool holds(struct word word, char character)
{
    const char *found = strchr(word.start, character);

    return found && found < word.end;
}

/* QEMU does not quote a path that has spaces, so the name is known by its end where possible. */
static char *after_file_name(char *text)
{
    struct word first = next_word(text);

    if (holds(first, '=') && !holds(first, '/'))
        return text;
    for (struct word word = first; length_of(word); word = next_word(word.end)) {
        if (ends_with(word, FILE_SUFFIX))
            return word.end;
        if (holds(word, '=') && !holds(word, '/'))
            break;
    }
    return first.end;
}

/* The address in virtio_mmio.device=SIZE@0xADDRESS:IRQ, or 0. */
static uint64_t virtio_address(struct word word)
{
    const char *text = word.start;
    uint64_t address;

    if (!text_skip_prefix(&text, "virtio_mmio.device=") || !holds(word, '@'))
        return 0;
    text = strchr(text, '@');
    if (!text_skip_prefix(&text, "@0x") || !text_take_digits(&text, 16, &address))
        return 0;
    return *text == ':' && address < BIT(52) && address % 8 == 0 ? address : 0;
}

/* GRUB puts a backslash before each quotation mark that the user's own quoting kept. */
static void unescape_quotes(char *text)
{
    char *out = text;

    for (; *text; text++)
        if (*text != '\\' || (text[1] != '"' && text[1] != '\''))
            *out++ = *text;
    *out = '\0';
}

void command_line_apply(struct loader *loader, struct settings *settings,
                        uint64_t virtio_devices[VIRTIO_DEVICE_LIMIT + 1])
{
    struct word first = next_word(loader->command_line);
    /* PVH has no place for the file's name, but xen.efi of Xen 4.20 puts it first. */
    bool named = loader->names_file || (ends_with(first, FILE_SUFFIX) && !holds(first, '='));
    char *text = named ? after_file_name(loader->command_line) : loader->command_line;
    unsigned device_count = 0;

    if (loader->error)
        format(settings->error, sizeof(settings->error), "command line: %s", loader->error);
    for (struct word word = next_word(text); length_of(word); word = next_word(word.end)) {
        uint64_t address = virtio_address(word);

        if (address && device_count < VIRTIO_DEVICE_LIMIT)
            virtio_devices[device_count++] = address;
        if (config_is_for_linux(word.start, length_of(word)))
            memset(word.start, ' ', length_of(word));
    }
    virtio_devices[device_count] = 0;
    unescape_quotes(text);
    config_read_command_line(settings, text);
}
