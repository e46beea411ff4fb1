/*
 * Runs the model's code right at a program's entry and return. The firmware takes millions of instructions to
 * start and unload an image, and all would be stepped if a counter were running meanwhile.
 */
#pragma once

#include "boot/uefi/start.h"

/* Once StartImage is called, `before` runs just ahead of the program, and `after` as soon as it returns. */
void entry_surround(const EFI_LOADED_IMAGE *program, void (*before)(void), void (*after)(void));
