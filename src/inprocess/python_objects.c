#include "inprocess/python_objects.h"

enum { SIZE_OFFSET = 16, STRING_STATE_OFFSET = 32, BYTES_OFFSET = 32, TYPE_FLAGS_OFFSET = 168 };
/* CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR, and where 3.11 has them. */
enum { CODE_IS_RESUMABLE = 0x20 | 0x80 | 0x200, CODE_FLAGS_OFFSET = 48 };
enum { IS_BYTES = 1 << 27, IS_STRING = 1 << 28 };
enum { STRING_IS_COMPACT = 0x20, STRING_IS_ASCII = 0x40 };
enum { OWNED_BY_THREAD = 0, FIRST_NATIVE_OWNER = 3 };
enum { MAX_CHARACTERS = 1024, MAX_BYTECODE_BYTES = 1 << 26, COOKIE_TEXT_BYTES = 32 };
enum { MAX_STRUCT_BYTES = 256, RECENT_CODES = 8 };

static const struct python_layout layouts[] = {
    {.minor = 9,
     .thread = {.frame = 24},
     .frame = {.previous = 24, .code = 32, .instruction = 104},
     .code = {176, .firstlineno = 40, .filename = 104, .name = 112, .linetable = 120,
              .bytecode = 48},
     .ascii_size = 48,
     .compact_size = 72},
    {.minor = 10,
     .thread = {.frame = 24},
     .frame = {.previous = 24, .code = 32, .instruction = 96},
     .code = {176, .firstlineno = 40, .filename = 104, .name = 112, .linetable = 120,
              .bytecode = 48},
     .ascii_size = 48,
     .compact_size = 72},
    {.minor = 11,
     .thread = {.frame = 56, .cframe_current_frame = 8, .cframe_previous = 16},
     .frame = {.previous = 48,
               .code = 32,
               .instruction = 56,
               .stacktop = 64,
               .is_entry = 68,
               .owner = 69,
               .localsplus = 72},
     .code = {184, .firstlineno = 72, .filename = 112, .name = 128, .linetable = 136,
              .nlocalsplus = 76, .stacksize = 68, .firsttraceable = 168},
     .ascii_size = 48,
     .compact_size = 72},
    {.minor = 12,
     .thread = {.frame = 56, .cframe_current_frame = 0, .cframe_previous = 8},
     .frame = {.previous = 8, .instruction = 56, .stacktop = 64, .owner = 70, .localsplus = 72},
     .code = {192, .firstlineno = 68, .filename = 112, .name = 128, .linetable = 136,
              .nlocalsplus = 72, .stacksize = 64, .firsttraceable = 176},
     .ascii_size = 40,
     .compact_size = 56},
    {.minor = 13,
     .thread = {.frame = 72},
     .frame = {.previous = 8, .instruction = 56, .stacktop = 64, .owner = 70, .localsplus = 72},
     .code = {200, .firstlineno = 68, .filename = 112, .name = 128, .linetable = 136,
              .nlocalsplus = 72, .stacksize = 64, .firsttraceable = 184},
     .ascii_size = 40,
     .compact_size = 56},
    {.minor = 14,
     .thread = {.frame = 72},
     .frame = {.previous = 8, .instruction = 56, .owner = 74, .localsplus = 80},
     .code = {208, .firstlineno = 68, .filename = 112, .name = 128, .linetable = 136,
              .nlocalsplus = 72, .stacksize = 64, .firsttraceable = 192},
     .ascii_size = 40,
     .compact_size = 56},
};

const struct python_layout *python_layout_of(unsigned major, unsigned minor)
{
    bool is_known = major == 3 && minor >= PYTHON_OLDEST_MINOR && minor <= PYTHON_NEWEST_MINOR;
    return is_known ? &layouts[minor - PYTHON_OLDEST_MINOR] : NULL;
}

/* The start of a struct of CPython's. */
union fields {
    uint64_t words[MAX_STRUCT_BYTES / 8];
    int32_t ints[MAX_STRUCT_BYTES / 4];
    uint8_t bytes[MAX_STRUCT_BYTES];
};

static uint64_t word_at(const union fields *fields, size_t offset)
{
    return fields->words[offset / 8];
}

static int32_t int_at(const union fields *fields, size_t offset)
{
    return fields->ints[offset / 4];
}

static bool read_fields(const struct python_process *process, uint64_t address, size_t size,
                        union fields *out)
{
    return address && address % 8 == 0 && process->read(process->context, address, out, size);
}

static uint64_t read_word(const struct python_process *process, uint64_t address)
{
    uint64_t word;
    return address % 8 == 0 && process->read(process->context, address, &word, 8) ? word : 0;
}

static bool has_type(const struct python_process *process, uint64_t object, uint64_t flag)
{
    uint64_t type = read_word(process, object + PYTHON_TYPE_OFFSET);
    return type && read_word(process, type + TYPE_FLAGS_OFFSET) & flag;
}

/* A freed object keeps its type, but its count becomes the allocator's link, or null. */
static bool read_code(const struct python_process *process, uint64_t code, union fields *out)
{
    return read_fields(process, code, process->layout->code.size, out) &&
           word_at(out, PYTHON_TYPE_OFFSET) == process->code_type && word_at(out, 0) &&
           !(uint16_t)(word_at(out, 0) >> 32);
}

struct text {
    uint64_t address, length;
    unsigned width;
};

static bool find_text(const struct python_process *process, uint64_t string, struct text *out)
{
    const struct python_layout *layout = process->layout;
    union fields fields;
    if (!read_fields(process, string, STRING_STATE_OFFSET + 8, &fields))
        return false;
    unsigned state = fields.bytes[STRING_STATE_OFFSET];
    out->address = string + (state & STRING_IS_ASCII ? layout->ascii_size : layout->compact_size);
    out->length = word_at(&fields, SIZE_OFFSET);
    out->width = state >> 2 & 7;
    return state & STRING_IS_COMPACT && (out->width == 1 || out->width == 2 || out->width == 4);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Code that is made in a loop gets the same addresses each time, and so do its strings. */
static bool mix_text(const struct python_process *process, uint64_t string, uint64_t *hash)
{
    struct text text;
    uint64_t end[COOKIE_TEXT_BYTES / 8] = {0};
    if (!find_text(process, string, &text))
        return false;
    uint64_t size = text.length * text.width, used = size < sizeof end ? size : sizeof end;
    if (!process->read(process->context, text.address + size - used, end, used))
        return false;
    for (size_t i = 0; i < COOKIE_TEXT_BYTES / 8; i++)
        *hash = mix(*hash, end[i]);
    return true;
}

static uint32_t cookie_of(const struct python_process *process, const union fields *code)
{
    const struct python_layout *layout = process->layout;
    uint64_t hash = mix(int_at(code, layout->code.firstlineno), 0);
    hash = mix(hash, word_at(code, layout->code.linetable));
    hash = mix(hash, word_at(code, layout->code.bytecode ? layout->code.bytecode : SIZE_OFFSET));
    bool is_sound = mix_text(process, word_at(code, layout->code.name), &hash) &&
                    mix_text(process, word_at(code, layout->code.filename), &hash);
    return is_sound ? (uint32_t)hash | 1 : 0;
}

uint32_t python_code_cookie(const struct python_process *process, uint64_t code)
{
    union fields fields;
    return read_code(process, code, &fields) ? cookie_of(process, &fields) : 0;
}

static uint8_t *put_character(uint8_t *to, uint32_t character)
{
    /* Python keeps the bytes of a file name that are not UTF-8 as these surrogates. */
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        *to++ = character ? character : '?';
        return to;
    }
    int later_bytes = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *to++ = 0xff80 >> later_bytes | character >> 6 * later_bytes;
    while (later_bytes--)
        *to++ = 0x80 | (character >> 6 * later_bytes & 0x3f);
    return to;
}

/* Returns the end of what was written, or NULL. */
static uint8_t *put_string(const struct python_process *process, uint64_t string, uint8_t *to,
                           const uint8_t *end)
{
    struct text text;
    if (!to || !has_type(process, string, IS_STRING) || !find_text(process, string, &text))
        return NULL;
    size_t length = text.length < MAX_CHARACTERS ? text.length : MAX_CHARACTERS;
    if ((size_t)(end - to) <= 4 * length)
        return NULL;
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        if (!process->read(process->context, text.address + i * text.width, &character, text.width))
            return NULL;
        to = put_character(to, character);
    }
    *to++ = 0;
    return to;
}

static uint64_t size_of_bytes(const struct python_process *process, uint64_t bytes)
{
    return has_type(process, bytes, IS_BYTES) ? read_word(process, bytes + SIZE_OFFSET)
                                              : UINT64_MAX;
}

static uint32_t frame_size_of(const struct python_layout *layout, const union fields *code)
{
    if (!layout->frame.localsplus)
        return 0;
    uint32_t words =
        (uint32_t)int_at(code, layout->code.stacksize) + int_at(code, layout->code.nlocalsplus);
    return layout->frame.localsplus + 8 * words;
}

bool python_describe_code(const struct python_process *process, uint64_t code,
                          struct python_description *out, size_t room)
{
    const struct python_layout *layout = process->layout;
    union fields fields;
    if (room < sizeof *out + 8 || !read_code(process, code, &fields))
        return false;
    *out = (struct python_description){.address = code,
                                       .bytecode = code + layout->code.size,
                                       .cookie = cookie_of(process, &fields),
                                       .frame_size = frame_size_of(layout, &fields),
                                       .first_line = int_at(&fields, layout->code.firstlineno)};
    uint64_t bytecode_size = 2 * word_at(&fields, SIZE_OFFSET);
    if (layout->code.bytecode) {
        out->bytecode = word_at(&fields, layout->code.bytecode) + BYTES_OFFSET;
        bytecode_size = size_of_bytes(process, word_at(&fields, layout->code.bytecode));
    } else {
        uint64_t resume_offset = 2 * (uint64_t)int_at(&fields, layout->code.firsttraceable);
        out->is_shim = resume_offset >= bytecode_size;
        /* What comes before makes the generator. From 3.12 on, the eval loop resumes one itself. */
        if (layout->frame.is_entry && int_at(&fields, CODE_FLAGS_OFFSET) & CODE_IS_RESUMABLE)
            out->entry_offset = resume_offset;
    }
    uint8_t *to = (uint8_t *)(out + 1), *end = (uint8_t *)out + room - 8;
    to = put_string(process, word_at(&fields, layout->code.name), to, end);
    to = put_string(process, word_at(&fields, layout->code.filename), to, end);
    uint64_t table = word_at(&fields, layout->code.linetable);
    uint64_t table_size = size_of_bytes(process, table);
    if (!to || !out->cookie || bytecode_size > MAX_BYTECODE_BYTES ||
        table_size > (size_t)(end - to) ||
        !process->read(process->context, table + BYTES_OFFSET, to, table_size))
        return false;
    out->bytecode_size = bytecode_size;
    out->line_table_size = table_size;
    out->size = (to + table_size - (uint8_t *)out + 7) & ~7;
    return true;
}

static uint32_t instruction_offset(const struct python_layout *layout, const union fields *frame,
                                   uint64_t code)
{
    int64_t offset = layout->minor >= PYTHON_INLINING_MINOR
                         ? word_at(frame, layout->frame.instruction) - code - layout->code.size
                         : (uint64_t)int_at(frame, layout->frame.instruction)
                               << (layout->minor == 10);
    return offset < 0 || offset > MAX_BYTECODE_BYTES ? 0 : offset;
}

/* Recursion is common, and a code object is the dearest thing to read. */
static bool fill_from_code(const struct python_process *process, const struct python_chain *chain,
                           struct python_frame *frame)
{
    const struct python_layout *layout = process->layout;
    if (process->recall && process->recall(process->context, frame))
        return true;
    for (size_t back = 1; back <= RECENT_CODES && back <= chain->count; back++) {
        const struct python_frame *inner = &chain->frames[chain->count - back];
        if (inner->code == frame->code && (inner->size || !layout->frame.localsplus)) {
            frame->cookie = inner->cookie;
            frame->size = inner->size;
            return true;
        }
    }
    union fields code;
    if (!read_code(process, frame->code, &code))
        return false;
    frame->size = frame_size_of(layout, &code);
    frame->cookie = cookie_of(process, &code);
    return frame->cookie;
}

static bool add_frame(const struct python_process *process, uint64_t address,
                      const union fields *fields, struct python_chain *chain)
{
    const struct python_layout *layout = process->layout;
    struct python_frame *frame = &chain->frames[chain->count];
    /* From 3.14 on, the lowest bits are a tag. */
    *frame = (struct python_frame){.address = address,
                                   .code = word_at(fields, layout->frame.code) & ~UINT64_C(3)};
    frame->offset = instruction_offset(layout, fields, frame->code);
    frame->is_entry = layout->minor < PYTHON_INLINING_MINOR ||
                      (layout->frame.is_entry && fields->bytes[layout->frame.is_entry]);
    frame->is_running = layout->frame.stacktop && int_at(fields, layout->frame.stacktop) < 0;
    if (!fill_from_code(process, chain, frame))
        return false;
    if (layout->frame.owner && fields->bytes[layout->frame.owner] != OWNED_BY_THREAD)
        frame->size = 0;
    chain->count++;
    return true;
}

void python_read_chain(const struct python_process *process, uint64_t thread,
                       struct python_chain *out, size_t max_count)
{
    const struct python_layout *layout = process->layout;
    size_t frame_bytes =
        layout->frame.localsplus ? layout->frame.localsplus : layout->frame.instruction + 8;
    uint64_t address = 0, cframe = 0;
    *out = (struct python_chain){0};
    if (!process->read_frames(process->context, thread + layout->thread.frame, &address, 8))
        return;
    if (layout->thread.cframe_previous) {
        cframe = address;
        if (!process->read_frames(process->context, cframe + layout->thread.cframe_current_frame,
                                  &address, 8))
            return;
    }
    union fields fields;
    for (size_t steps = 0; address; address = word_at(&fields, layout->frame.previous)) {
        if (out->count == max_count || steps++ > 2 * max_count || address % 8 ||
            !process->read_frames(process->context, address, &fields, frame_bytes))
            return;
        bool is_native = layout->frame.owner && !layout->frame.is_entry &&
                         fields.bytes[layout->frame.owner] >= FIRST_NATIVE_OWNER;
        if (!is_native && !add_frame(process, address, &fields, out))
            return;
        struct python_frame *last = out->count ? &out->frames[out->count - 1] : NULL;
        if (is_native && last && !last->is_entry) {
            last->is_entry = true;
            last->anchor = address;
        } else if (!is_native && last->is_entry && cframe) {
            last->anchor = cframe;
            if (!process->read_frames(process->context, cframe + layout->thread.cframe_previous,
                                      &cframe, 8))
                return;
        }
    }
    out->is_whole = true;
}
