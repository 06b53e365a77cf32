#pragma once

#include <stddef.h>
#include <stdint.h>

enum list { JIT, DEX, ZYGOTE };

/* Each function here calls that of the next step. */
struct step {
    void (*run)(const struct step *step);
    uintptr_t dex_pc;
};

struct entry *art_add(enum list list, const void *file, size_t size);
void art_remove(enum list list, struct entry *entry);
void art_quick_invoke_stub(const struct step *step);
