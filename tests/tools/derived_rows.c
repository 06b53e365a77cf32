/*
 * Derives rows from the instructions of an x86-64 file as if it had no unwind tables, and compares
 * them with its tables. It prints counts as JSON, and the wrong rows to standard error.
 *
 *     derived_rows FILE [STEP]
 *     derived_rows --lengths FILE
 *
 * It takes every STEP-th instruction that is no padding, and the call before it if there is one.
 * With --lengths it reads hexadecimal addresses, and prints the length of the instruction at each.
 */
#include "unwind/arch/x86_64_decoder.h"
#include "unwind/arch/x86_64_derive.h"

#include <inttypes.h>
#include <stdio.h>

struct check {
    struct x86_code code;
    struct cfi_table table;
    struct code_range text;
    uint64_t right, wrong, underived, incomparable, starts, starts_found;
};

static bool differ(const struct cfi_row *derived, const struct cfi_row *told, unsigned number)
{
    const struct cfi_rule *a = &derived->registers[number], *b = &told->registers[number];
    if (a->how == CFI_AT_OFFSET && number != RIP && !x86_is_callee_saved(number))
        return true;
    /* Tables note a save late and a restore never, so only two slots can contradict each other. */
    return a->how == CFI_AT_OFFSET && b->how == CFI_AT_OFFSET && a->offset != b->offset;
}

static void compare(struct check *check, uint64_t address, bool is_call)
{
    struct cfi_row told, derived;
    if (cfi_find_row(&check->table, address, &told) != CFI_FOUND || told.is_signal_frame ||
        told.registers[RIP].how != CFI_AT_OFFSET)
        return;
    if (told.function == address) {
        check->starts++;
        check->starts_found += x86_function_start(&check->code, check->text, address) == address;
    }
    if (!x86_derive_row(&check->code, check->text, address, is_call, &derived)) {
        check->underived++;
        return;
    }
    if (told.cfa.how != CFI_IN_REGISTER || derived.cfa.how != CFI_IN_REGISTER ||
        told.cfa.base != derived.cfa.base) {
        check->incomparable++;
        return;
    }
    bool is_wrong = told.cfa.offset != derived.cfa.offset;
    for (unsigned number = 0; number <= RIP; number++)
        is_wrong |= differ(&derived, &told, number);
    ++*(is_wrong ? &check->wrong : &check->right);
    if (is_wrong)
        fprintf(stderr, "%" PRIx64 "%s in %" PRIx64 ": r%d%+d, where the table has %+d\n", address,
                is_call ? " (call)" : "", told.function, told.cfa.base, derived.cfa.offset,
                told.cfa.offset);
}

static void compare_all(struct check *check, const struct image *image, uint64_t step)
{
    uint64_t count = 0;
    for (uint64_t at = check->text.start; at < check->text.end;) {
        struct x86_instruction instruction;
        if (!x86_decode_at(image, at, &instruction)) {
            at++;
            continue;
        }
        /* Decoding data can lead past the start of a function. */
        struct fde fde;
        if (fde_find(&check->table, at + instruction.length - 1, &fde) == CFI_FOUND &&
            fde.start > at) {
            at = fde.start;
            continue;
        }
        if (!instruction.is_padding && count++ % step == 0) {
            compare(check, at, false);
            if (instruction.flow == X86_CALL)
                compare(check, at + instruction.length - 1, true);
        }
        at += instruction.length;
    }
}

static int print_lengths(const char *path)
{
    OWNED(image) struct image *image = NULL;
    if (image_open(path, &image))
        return 2;
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        struct x86_instruction instruction;
        bool is_known = x86_decode_at(image, strtoull(line, NULL, 16), &instruction);
        printf("%d\n", is_known ? instruction.length : 0);
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--lengths") == 0)
        return print_lengths(argv[2]);
    static struct binary binary = {.kind = BINARY_FILE};
    if (argc < 2 || image_open(argv[1], &binary.image))
        return 2;
    /* Nor does it get the symbols of a debug file. */
    if (once_begin(&binary.debug_image_once))
        once_end(&binary.debug_image_once);
    struct section text = image_section(binary.image, ".text");
    struct check check = {.text = {.start = text.address, .end = text.address + text.bytes.size}};
    x86_code_init(&check.code, &binary);
    cfi_table_init_eh_frame(&check.table, binary.image);
    compare_all(&check, binary.image, argc > 2 ? MAX(strtoul(argv[2], NULL, 10), 1) : 1);
    printf("{\"right\": %" PRIu64 ", \"wrong\": %" PRIu64 ", \"underived\": %" PRIu64
           ", \"incomparable\": %" PRIu64 ", \"starts\": %" PRIu64 ", \"starts_found\": %" PRIu64
           "}\n",
           check.right, check.wrong, check.underived, check.incomparable, check.starts,
           check.starts_found);
    return 0;
}
