#include "probe/usdt_arguments.h"

#include "base/text.h"
#include "unwind/arch_table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum { MAX_ARGUMENTS = 12, A64_SP = 31 };

/* By DWARF number: the whole register, and its low 32, 16 and 8 bits. */
static const char *const x86_registers[][4] = {
    {"rax", "eax", "ax", "al"},  {"rdx", "edx", "dx", "dl"},  {"rcx", "ecx", "cx", "cl"},
    {"rbx", "ebx", "bx", "bl"},  {"rsi", "esi", "si", "sil"}, {"rdi", "edi", "di", "dil"},
    {"rbp", "ebp", "bp", "bpl"}, {"rsp", "esp", "sp", "spl"}};

static int register_named(const char *name, uint16_t machine)
{
    unsigned number;
    if (machine == EM_AARCH64)
        return strcmp(name, "sp") == 0                                       ? A64_SP
               : sscanf(name, "%*1[xw]%2u", &number) == 1 && number < A64_SP ? (int)number
                                                                             : -1;
    for (size_t i = 0; i < ARRAY_COUNT(x86_registers); i++)
        for (size_t part = 0; part < ARRAY_COUNT(x86_registers[i]); part++)
            if (strcmp(name, x86_registers[i][part]) == 0)
                return i;
    return sscanf(name, "r%2u", &number) == 1 && number >= 8 && number <= 15 ? (int)number : -1;
}

/* In the assembler's syntax: $5, %edi and 16(%rsp), or 5, x0 and [sp, 16]. */
static bool parse_operand(const char *text, const struct arch *arch, struct usdt_argument *out)
{
    char name[8] = "", *end;
    int length = 0;
    bool is_x86 = arch->machine == EM_X86_64,
         is_constant = is_x86 ? *text == '$' : isdigit((unsigned char)*text) || *text == '-';
    out->offset = strtoll(text + (*text == '$'), &end, 0);
    out->base = -1;
    if (is_constant)
        return !*end;
    out->is_in_memory = *end == '(' || *end == '[';
    if (is_x86)
        sscanf(end, out->is_in_memory ? "(%%%7[a-z0-9])%n" : "%%%7[a-z0-9]%n", name, &length);
    else if (!out->is_in_memory)
        sscanf(end, "%7[a-z0-9]%n", name, &length);
    else if (sscanf(end, "[%7[a-z0-9]]%n", name, &length) == 1 && !length)
        sscanf(end, "[%*[a-z0-9], %" SCNd64 "]%n", &out->offset, &length);
    out->base = register_named(name, arch->machine);
    /* The frame pointer may point anywhere, and the copy has nothing below the stack pointer. */
    return length && !end[length] && out->base >= 0 &&
           (!out->is_in_memory || (out->base == arch->sp && out->offset >= 0));
}

/* A blank ends an argument, unless it is within brackets. */
static size_t argument_length(const char *text)
{
    size_t length = strcspn(text, " [");
    return text[length] == '['
               ? length + strcspn(text + length, "]") + (strchr(text + length, ']') != NULL)
               : length;
}

struct trace_format *usdt_arguments_parse(const char *text, uint16_t machine, usdt_arguments *out)
{
    struct trace_format *format = NEW(struct trace_format);
    if (machine != arch_native_machine() || (machine != EM_X86_64 && machine != EM_AARCH64))
        return format;
    for (int number = 1; *(text += strspn(text, " ")) && number <= MAX_ARGUMENTS; number++) {
        OWNED_MEMORY char *word = string_format("%.*s", (int)argument_length(text), text);
        text += strlen(word);
        char *at;
        long size = strtol(word, &at, 10);
        struct usdt_argument argument = {.size = size < -8 || size > 8 ? 0 : labs(size)};
        if (*at != '@' || !argument.size ||
            !parse_operand(at + 1, arch_of_process(machine, false), &argument))
            continue;
        vector_push(&format->fields,
                    (struct trace_field){.name = string_format("arg%d", number),
                                         .offset = out->count * sizeof(uint64_t),
                                         .size = argument.size,
                                         .type = size < 0 ? TRACE_SIGNED : TRACE_UNSIGNED});
        vector_push(out, argument);
    }
    return format;
}

void usdt_arguments_read(const usdt_arguments *arguments, const struct record *sample,
                         struct buffer *out)
{
    struct registers registers = {0};
    arch_read_perf_registers(arch_of_process(arch_native_machine(), false),
                             sample->sample.register_mask, sample->parts[PART_REGISTERS],
                             &registers);
    struct stack_copy stack = {.bytes = sample->parts[PART_STACK]};
    out->count = 0;
    vector_each (argument, arguments) {
        uint64_t value = argument->offset;
        if (argument->is_in_memory
                ? !stack_copy_read(&stack, argument->offset, argument->size, &value)
                : argument->base >= 0 && !registers_get(&registers, argument->base, &value))
            return;
        buffer_put_uint(out, value, sizeof value);
    }
}
