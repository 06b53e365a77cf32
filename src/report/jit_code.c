#include "report/jit_code.h"

#include "runtime/jit.h"
#include "runtime/jitdump.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

void jit_code_deinit(struct jit_code *code)
{
    mapped_file_deinit(&code->dump);
    jit_table_deinit(&code->table);
    *code = (struct jit_code){0};
}

static const struct jit_parts *parts_of(const struct jit_code *code)
{
    return &code->table.parts.items[code->symbol - code->table.symbols.items];
}

static struct span bytes_of(const struct jit_code *code)
{
    return (struct span){code->dump.span.bytes + parts_of(code)->code, code->symbol->size};
}

/* The path comes from a recording, and may name a device or a pipe. */
static void load_dump(struct jit_code *code, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0 && mapped_file_init(&code->dump, fd, status.st_size))
        jit_table_add_dump(&code->table, code->dump.span);
}

bool jit_code_find(struct jit_code *code, const struct profile *profile, const char *name,
                   uint64_t address)
{
    size_t found = 0;
    SCOPED(strings) struct strings tried = {0};
    vector_each (module, &profile->modules) {
        const char *path = profile_text(profile, module->path);
        size_t tried_before = strings_count(&tried);
        if (!jit_is_dump_path(path) || strings_intern(&tried, path) < tried_before)
            continue;
        SCOPED(jit_code) struct jit_code other = {0};
        load_dump(&other, path);
        for (size_t i = 0; i < other.table.parts.count; i++) {
            const struct jit_symbol *symbol = &other.table.symbols.items[i];
            if (address - symbol->start < symbol->size && other.table.parts.items[i].code &&
                strcmp(symbol->name, name) == 0 && !found++)
                other.symbol = symbol;
        }
        if (other.symbol) {
            *code = other;
            other = (struct jit_code){0};
        }
    }
    return found == 1;
}

static bool add_section(Elf *elf, GElf_Shdr header, struct span bytes)
{
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = section ? elf_newdata(section) : NULL;
    if (!data)
        return false;
    *data = (Elf_Data){
        .d_buf = (void *)bytes.bytes, .d_size = bytes.size, .d_align = 1, .d_version = EV_CURRENT};
    return gelf_update_shdr(section, &header);
}

/* Its size, or less than 0. */
static int64_t write_elf(Elf *elf, const struct jit_code *code)
{
    static const uint8_t names[] = "\0.text";
    GElf_Ehdr header;
    if (!gelf_newehdr(elf, code->table.word_size == 4 ? ELFCLASS32 : ELFCLASS64) ||
        !gelf_getehdr(elf, &header))
        return -1;
    header.e_ident[EI_DATA] = ELFDATA2LSB;
    header.e_type = ET_EXEC;
    header.e_machine = code->table.machine;
    header.e_version = EV_CURRENT;
    header.e_shstrndx = 1;
    GElf_Shdr text = {.sh_name = 1,
                      .sh_type = SHT_PROGBITS,
                      .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                      .sh_addr = code->symbol->start};
    return gelf_update_ehdr(elf, &header) &&
                   add_section(elf, (GElf_Shdr){.sh_type = SHT_STRTAB},
                               (struct span){names, sizeof names}) &&
                   add_section(elf, text, bytes_of(code))
               ? elf_update(elf, ELF_C_WRITE)
               : -1;
}

struct image *jit_code_image(const struct jit_code *code)
{
    elf_version(EV_CURRENT);
    OWNED_FD int fd = memfd_create("code", MFD_CLOEXEC);
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_WRITE, NULL);
    int64_t size = elf ? write_elf(elf, code) : -1;
    elf_end(elf);
    return size > 0 ? image_from_fd(fd, size) : NULL;
}

char *jit_code_position(const struct jit_code *code, uint64_t address)
{
    if (!parts_of(code)->lines)
        return NULL;
    struct cursor record = cursor_over(span_from(code->dump.span, parts_of(code)->lines));
    cursor_u32(&record);
    uint64_t size = cursor_u32(&record);
    cursor_u64(&record);
    return jitdump_position(cursor_take(&record, size - JIT_RECORD_HEADER_SIZE), code->symbol,
                            address - code->symbol->start, code->table.is_from_v8);
}
