/* The arguments of a static probe, as fields: those in registers, on the stack, and constants. */
#pragma once

#include "base/buffer.h"
#include "perf/record.h"
#include "perf/trace_format.h"

struct usdt_argument {
    int64_t offset; /* or the constant */
    int base;       /* a DWARF number; -1 for a constant */
    uint8_t size;
    bool is_in_memory;
};

typedef VECTOR(struct usdt_argument) usdt_arguments;

/** Returns the format of what usdt_arguments_read() gives. It leaves out what no sample holds. */
struct trace_format *usdt_arguments_parse(const char *text, uint16_t machine, usdt_arguments *out);
/** Replace @p out with the values, up to the first that @p sample lacks. */
void usdt_arguments_read(const usdt_arguments *arguments, const struct record *sample,
                         struct buffer *out);
