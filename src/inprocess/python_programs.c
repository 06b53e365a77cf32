#include "inprocess/python_programs.h"

#include "inprocess/machine.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PYTHON_SYMBOL "PyEval_EvalCode"

enum { MAX_PATH_BYTES = 1024, MAX_SCRIPT_DEPTH = 2 };

static const char launchers[] =
    " sh bash dash zsh ksh env timeout nice nohup time taskset chrt "
    "ionice numactl setsid setpriv stdbuf xargs flock uv uvx make gmake ninja ";

struct file {
    const char *bytes;
    size_t size;
    const Elf64_Phdr *segments;
    size_t segment_count;
};

static const void *bytes_at(const struct file *file, uint64_t offset, uint64_t size,
                            size_t alignment)
{
    bool is_there = offset <= file->size && size <= file->size - offset && offset % alignment == 0;
    return is_there ? file->bytes + offset : NULL;
}

static const char *text_at(const struct file *file, uint64_t offset)
{
    bool is_there = offset < file->size && memchr(file->bytes + offset, 0, file->size - offset);
    return is_there ? file->bytes + offset : "";
}

static uint32_t word_at(const struct file *file, uint64_t offset)
{
    const uint32_t *word = bytes_at(file, offset, 4, 4);
    return word ? *word : 0;
}

static uint64_t offset_of(const struct file *file, uint64_t address)
{
    for (const Elf64_Phdr *at = file->segments; at < file->segments + file->segment_count; at++)
        if (at->p_type == PT_LOAD && address - at->p_vaddr < at->p_filesz)
            return address - at->p_vaddr + at->p_offset;
    return file->size;
}

static const Elf64_Phdr *find_segment(const struct file *file, uint32_t type)
{
    for (const Elf64_Phdr *at = file->segments; at < file->segments + file->segment_count; at++)
        if (at->p_type == type)
            return at;
    return NULL;
}

/* NULL if the program was started through its loader, or has none. */
static const char *own_loader(void)
{
    const ElfW(Phdr) *own = (const void *)getauxval(AT_PHDR);
    uintptr_t bias = 0;
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        if (own[i].p_type == PT_PHDR)
            bias = (uintptr_t)own - own[i].p_vaddr;
        if (own[i].p_type == PT_INTERP)
            return (const char *)(bias + own[i].p_vaddr);
    }
    return NULL;
}

struct dynamic {
    uint64_t strings, symbols, gnu_hash; /* offsets */
};

static bool exports_python(const struct file *file, const struct dynamic *dynamic)
{
    uint32_t hash = 5381, bucket_count = word_at(file, dynamic->gnu_hash);
    for (const char *at = PYTHON_SYMBOL; *at; at++)
        hash = hash * 33 + *at;
    if (!dynamic->gnu_hash || !bucket_count)
        return false;
    uint64_t buckets = dynamic->gnu_hash + 16 + 8 * (uint64_t)word_at(file, dynamic->gnu_hash + 8);
    uint64_t chains = buckets + 4 * (bucket_count - (uint64_t)word_at(file, dynamic->gnu_hash + 4));
    for (uint64_t i = word_at(file, buckets + 4 * (uint64_t)(hash % bucket_count)); i; i++) {
        const Elf64_Sym *symbol =
            bytes_at(file, dynamic->symbols + i * sizeof *symbol, sizeof *symbol, 8);
        if (symbol && !strcmp(text_at(file, dynamic->strings + symbol->st_name), PYTHON_SYMBOL))
            return true;
        if (!symbol || word_at(file, chains + 4 * i) & 1)
            break;
    }
    return false;
}

static bool is_launcher(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    size_t length = strlen(name);
    for (const char *at = launchers; length && (at = strstr(at + 1, name));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static enum python_program judge_elf(struct file *file, const char *path)
{
    const Elf64_Ehdr *header = bytes_at(file, 0, sizeof *header, 8);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || sizeof(void *) != 8)
        return PYTHON_PROGRAM_OTHER;
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != NATIVE_MACHINE)
        return PYTHON_PROGRAM_FOREIGN;
    file->segments = bytes_at(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), 8);
    file->segment_count = header->e_phnum;
    const Elf64_Phdr *segment = file->segments ? find_segment(file, PT_DYNAMIC) : NULL;
    const Elf64_Dyn *first =
        segment ? bytes_at(file, segment->p_offset, segment->p_filesz, 8) : NULL;
    const Elf64_Phdr *interpreter = first ? find_segment(file, PT_INTERP) : NULL;
    const char *ours = own_loader();
    if (!interpreter || !ours)
        return PYTHON_PROGRAM_OTHER;
    /* Another loader comes with another libc, which may refuse the library, and the program with
     * it. */
    const char *loader = text_at(file, interpreter->p_offset);
    if (strcmp(loader, ours) != 0)
        return strcmp(basename(loader), basename(ours)) ? PYTHON_PROGRAM_FOREIGN
                                                        : PYTHON_PROGRAM_OTHER;
    const Elf64_Dyn *end = first + segment->p_filesz / sizeof *first;
    struct dynamic dynamic = {0};
    for (const Elf64_Dyn *at = first; at < end; at++) {
        if (at->d_tag == DT_STRTAB)
            dynamic.strings = offset_of(file, at->d_un.d_ptr);
        if (at->d_tag == DT_SYMTAB)
            dynamic.symbols = offset_of(file, at->d_un.d_ptr);
        if (at->d_tag == DT_GNU_HASH)
            dynamic.gnu_hash = offset_of(file, at->d_un.d_ptr);
    }
    bool is_python = exports_python(file, &dynamic);
    for (const Elf64_Dyn *at = first; at < end; at++) {
        const char *needed =
            at->d_tag == DT_NEEDED ? text_at(file, dynamic.strings + at->d_un.d_val) : "";
        /* A sanitizer's runtime insists on being the first library. */
        if (strstr(needed, "san.so") || strstr(needed, "libclang_rt."))
            return PYTHON_PROGRAM_OTHER;
        is_python |= strstr(needed, "libpython3") != NULL;
    }
    return is_python           ? PYTHON_PROGRAM_PYTHON
           : is_launcher(path) ? PYTHON_PROGRAM_LAUNCHER
                               : PYTHON_PROGRAM_OTHER;
}

/* Put the interpreter that a script names in @p out. */
static bool find_interpreter(const struct file *file, char out[MAX_PATH_BYTES])
{
    if (file->size < 2 || memcmp(file->bytes, "#!", 2) != 0)
        return false;
    size_t at = 2, length = 0;
    while (at < file->size && (file->bytes[at] == ' ' || file->bytes[at] == '\t'))
        at++;
    while (at < file->size && length < MAX_PATH_BYTES - 1 && !strchr(" \t\n", file->bytes[at]))
        out[length++] = file->bytes[at++];
    out[length] = 0;
    return true;
}

/* The loader would ignore the library, and leave its name in the environment. */
static bool may_gain_privilege(int fd, const struct stat *status)
{
    return status->st_mode & (S_ISUID | S_ISGID) ||
           fgetxattr(fd, "security.capability", NULL, 0) > 0;
}

static bool map_program(const char *path, struct file *out)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    void *bytes = may_gain_privilege(fd, &status)
                      ? MAP_FAILED
                      : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    *out = (struct file){.bytes = bytes, .size = status.st_size};
    return bytes != MAP_FAILED;
}

enum python_program python_program_at(const char *path)
{
    char interpreter[MAX_PATH_BYTES];
    struct file file;
    for (int depth = 0; depth <= MAX_SCRIPT_DEPTH && map_program(path, &file); depth++) {
        enum python_program kind = judge_elf(&file, path);
        bool is_script = find_interpreter(&file, interpreter);
        munmap((void *)file.bytes, file.size);
        if (!is_script)
            return kind;
        path = interpreter;
    }
    return PYTHON_PROGRAM_OTHER;
}

enum python_program python_program_named(const char *name)
{
    if (strchr(name, '/'))
        return python_program_at(name);
    const char *search = getenv("PATH");
    size_t name_size = strlen(name) + 1;
    for (const char *at = search ? search : "/bin:/usr/bin";; at++) {
        char path[MAX_PATH_BYTES];
        size_t length = strcspn(at, ":");
        if (length + 1 + name_size > sizeof path)
            return PYTHON_PROGRAM_OTHER;
        memcpy(path, at, length);
        path[length] = '/';
        memcpy(path + length + !!length, name, name_size);
        if (access(path, X_OK) == 0)
            return python_program_at(path);
        if (!*(at += length))
            return PYTHON_PROGRAM_OTHER;
    }
}
