/* Steps through text that ends in a NUL. */
#pragma once

#include "lib/base/bits.h"
#include "lib/base/string.h"

/* Steps over `word` if the text starts with it. */
static inline bool text_skip_prefix(const char **text, const char *word)
{
    size_t length = strlen(word);

    if (strncmp(*text, word, length) != 0)
        return false;
    *text += length;
    return true;
}

/* Steps over digits in lower case. False if there are none, or too many for 64 bits. */
static inline bool text_take_digits(const char **text, unsigned base, uint64_t *number)
{
    static const char digits[] = "0123456789abcdef";
    const char *first = *text, *digit;

    for (*number = 0; (digit = strchr(digits, **text)) && digit < digits + base; ++*text)
        if (__builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit - digits, number))
            return false;
    return *text != first;
}
