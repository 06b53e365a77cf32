/* Names from an ELF file: symbols, stubs, DWARF and Go's table. Also DWARF packages, and APKs. */
#include "fuzz.h"

#include "binary/debug_info.h"
#include "binary/store.h"
#include "elf/apk.h"
#include "elf/demangle.h"
#include "elf/usdt.h"
#include "inprocess/python_programs.h"
#include "probe/call_points.h"
#include "probe/usdt_arguments.h"

enum { MAX_CODE = 1024, STEP = 23, MAX_NAMES = 16 };

static void name_address(struct binary *binary, struct debug_info *info, uint64_t address)
{
    const struct symbol *symbol = binary_find_name(binary, address);
    REQUIRE(!symbol || (address - symbol->address < symbol->size &&
                        binary_name_length(symbol->name) <= strlen(symbol->name)));
    if (symbol) {
        struct symbol_origin origin = binary_symbol_origin(binary, symbol->name, symbol->address);
        REQUIRE(origin.ordinal <= origin.siblings && origin.siblings <= origin.namesakes);
    }
    struct go_function function;
    if (go_table_find(binary_go_table(binary), address, &function))
        go_table_frame_size(binary_go_table(binary), &function, address, &(int32_t){0});
    OWNED_VECTOR source_frame_list frames = {0};
    if (info)
        debug_info_find(info, address, address % 4, &frames);
    /* Reading the strings lets ASan judge them. */
    vector_each (frame, &frames)
        if ((frame->function ? strlen(frame->function->name) : 0) +
            (frame->file ? strlen(frame->file) : 0))
            fuzz_count_accepted();
}

static void place_probes(struct binary *binary)
{
    const struct symbols *symbols = binary_symbols(binary);
    OWNED_VECTOR call_point_list points = {0};
    for (size_t i = 0; i < MIN(symbols->sorted.count, MAX_NAMES); i++)
        if (!error_discard(call_points_add(binary, &symbols->sorted.items[i], &points)))
            vector_each (point, &points)
                REQUIRE(image_code_segment(binary->image, point->address));
    OWNED_VECTOR usdt_sites sites = usdt_list(binary->image);
    vector_each (site, &sites) {
        OWNED_VECTOR usdt_arguments arguments = {0};
        trace_format_destroy(
            usdt_arguments_parse(site->arguments, binary->image->machine, &arguments));
    }
}

/* It takes @p image. */
static void name_code(struct image *image, enum binary_kind kind)
{
    OWNED(binary_store)
    struct binary_store *store = binary_store_create(&(struct binary_store_settings){0});
    struct binary *binary = binary_store_adopt(store, "input", kind, image);
    if (!binary)
        return;
    const struct symbols *symbols = binary_symbols(binary);
    for (size_t i = 0; i < MIN(symbols->sorted.count, MAX_NAMES); i++)
        free(demangle(symbols->sorted.items[i].name));
    place_probes(binary);
    OWNED(debug_info) struct debug_info *info = debug_info_create(binary);
    size_t left = MAX_CODE;
    vector_each (segment, &image->segments)
        for (size_t at = 0; segment->executable && at < segment->file_size && left >= STEP;
             at += STEP, left -= STEP)
            name_address(binary, info, segment->address + at);
}

static void read_archive(struct span input)
{
    OWNED_MEMORY char *path = fuzz_save("input.apk", input), *name = NULL;
    name_code(apk_open_at(path, input.size / 2, &name), BINARY_FILE);
    name_code(apk_open_named(path, "lib/a.so", 0), BINARY_FILE);
}

/* The program that the seeds' package belongs to is given the input as its own. */
static void read_package(struct span input)
{
    struct image *skeleton;
    REQUIRE(!image_open("split", &skeleton));
    free(fuzz_save("split.dwp", input));
    free(skeleton->path);
    skeleton->path = fuzz_path("split");
    name_code(skeleton, BINARY_FILE);
}

static void run(struct span input)
{
    struct image *image = image_from_bytes(input);
    if (span_starts_with(input, "PK", 2))
        read_archive(input);
    else if (image && image_has_section(image, ".debug_cu_index"))
        read_package(input);
    OWNED_MEMORY char *path = fuzz_save("program", input);
    (void)python_program_at(path);
    name_code(image, input.size % 8 == 7 ? BINARY_VDSO : BINARY_FILE);
}

FUZZ_TARGET("elf", run);
