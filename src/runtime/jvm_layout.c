#include "runtime/jvm_layout.h"

#include "elf/exports.h"

#include <stdio.h>

enum { OLDEST_VERSION = 11, NEWEST_VERSION = 25, FIRST_WITHOUT_ZERO_BYTES = 20 };
enum { MAX_ROWS = 8192, MAX_NAME_BYTES = 96 };

/* A field is TYPE::FIELD. A second spelling is that of other versions. */
static const char *const spellings[JVM_NAME_COUNT][2] = {
    [JVM_VERSION] = {"Abstract_VM_Version::_vm_major_version"},
    [JVM_CALL_STUB_RETURN] = {"StubRoutines::_call_stub_return_address"},
    [JVM_ARRAY_LENGTH] = {"GrowableArrayBase::_len", "GenericGrowableArray::_len"},
    [JVM_ARRAY_DATA] = {"GrowableArray<int>::_data"},
    [JVM_CODE_HEAPS] = {"CodeCache::_heaps"},
    [JVM_HEAP_MEMORY] = {"CodeHeap::_memory"},
    [JVM_HEAP_SEGMAP] = {"CodeHeap::_segmap"},
    [JVM_HEAP_LOG2_SEGMENT] = {"CodeHeap::_log2_segment_size"},
    [JVM_SPACE_START] = {"VirtualSpace::_low_boundary"},
    [JVM_SPACE_END] = {"VirtualSpace::_high_boundary"},
    [JVM_BLOCK_IS_USED] = {"HeapBlock::Header::_used"},
    [JVM_SIZE_OF_BLOCK] = {"HeapBlock"},
    [JVM_BLOB_NAME] = {"CodeBlob::_name"},
    [JVM_BLOB_SIZE] = {"CodeBlob::_size"},
    [JVM_BLOB_FRAME_COMPLETE] = {"CodeBlob::_frame_complete_offset"},
    [JVM_BLOB_FRAME_WORDS] = {"CodeBlob::_frame_size"},
    [JVM_BLOB_CODE] = {"CodeBlob::_code_offset", "CodeBlob::_code_begin"},
    [JVM_BLOB_DATA] = {"CodeBlob::_data_offset"},
    [JVM_NMETHOD_METHOD] = {"nmethod::_method", "CompiledMethod::_method"},
    [JVM_NMETHOD_COMPILE_ID] = {"nmethod::_compile_id"},
    [JVM_NMETHOD_STATE] = {"nmethod::_state"},
    [JVM_NMETHOD_STUBS] = {"nmethod::_stub_offset"},
    [JVM_NMETHOD_EXCEPTION_HANDLER] = {"nmethod::_exception_offset"},
    [JVM_NMETHOD_DEOPT_HANDLER] = {"nmethod::_deopt_handler_offset",
                                   "CompiledMethod::_deopt_handler_begin"},
    [JVM_NMETHOD_DEOPT_MH_HANDLER] = {"nmethod::_deopt_mh_handler_offset",
                                      "CompiledMethod::_deopt_mh_handler_begin"},
    [JVM_NMETHOD_ORIGINAL_PC] = {"nmethod::_orig_pc_offset"},
    [JVM_NMETHOD_PCS] = {"nmethod::_scopes_pcs_offset"},
    [JVM_NMETHOD_SCOPES] = {"nmethod::_scopes_data_offset", "CompiledMethod::_scopes_data_begin"},
    [JVM_PC_OFFSET] = {"PcDesc::_pc_offset"},
    [JVM_PC_SCOPE] = {"PcDesc::_scope_decode_offset"},
    [JVM_SIZE_OF_PC] = {"PcDesc"},
    [JVM_METHOD_CONST] = {"Method::_constMethod"},
    [JVM_CONST_POOL] = {"ConstMethod::_constants"},
    [JVM_CONST_WORDS] = {"ConstMethod::_constMethod_size"},
    [JVM_CONST_FLAGS] = {"ConstMethod::_flags._flags", "ConstMethod::_flags"},
    [JVM_CONST_CODE_SIZE] = {"ConstMethod::_code_size"},
    [JVM_CONST_NAME_INDEX] = {"ConstMethod::_name_index"},
    [JVM_CONST_HAS_LINES] = {"ConstMethodFlags::_misc_has_linenumber_table",
                             "ConstMethod::_has_linenumber_table"},
    [JVM_SIZE_OF_CONST] = {"ConstMethod"},
    [JVM_POOL_HOLDER] = {"ConstantPool::_pool_holder"},
    [JVM_POOL_LENGTH] = {"ConstantPool::_length"},
    [JVM_SIZE_OF_POOL] = {"ConstantPool"},
    [JVM_CLASS_NAME] = {"Klass::_name"},
    [JVM_SYMBOL_LENGTH] = {"Symbol::_length"},
    [JVM_SYMBOL_BODY] = {"Symbol::_body"},
    [JVM_JAVA_HEAP] = {"Universe::_collectedHeap"},
    [JVM_COLLECTIONS] = {"CollectedHeap::_total_collections"},
    [JVM_PERF_PROLOGUE] = {"PerfMemory::_prologue"},
    [JVM_PERF_FIRST_ENTRY] = {"PerfDataPrologue::entry_offset"},
    [JVM_PERF_ENTRY_COUNT] = {"PerfDataPrologue::num_entries"},
    [JVM_PERF_ENTRY_LENGTH] = {"PerfDataEntry::entry_length"},
    [JVM_PERF_ENTRY_NAME] = {"PerfDataEntry::name_offset"},
    [JVM_PERF_ENTRY_DATA] = {"PerfDataEntry::data_offset"},
    [JVM_POOL_SOURCE_INDEX] = {"ConstantPool::_source_file_name_index"},
    [JVM_CLASS_SOURCE_INDEX] = {"InstanceKlass::_source_file_name_index"},
    [JVM_NMETHOD_METADATA] = {"nmethod::_metadata_offset"},
    [JVM_NMETHOD_DEPENDENCIES] = {"nmethod::_dependencies_offset"},
    [JVM_NMETHOD_IMMUTABLE_DATA] = {"nmethod::_immutable_data"},
    [JVM_NMETHOD_IMMUTABLE_SIZE] = {"nmethod::_immutable_data_size"},
    [JVM_BLOB_MUTABLE_DATA] = {"CodeBlob::_mutable_data"},
    [JVM_BLOB_MUTABLE_SIZE] = {"CodeBlob::_mutable_data_size"},
    [JVM_BLOB_RELOCATION_SIZE] = {"CodeBlob::_relocation_size"},
    [JVM_FLAGS] = {"JVMFlag::flags"},
    [JVM_FLAG_COUNT] = {"JVMFlag::numFlags"},
    [JVM_FLAG_NAME] = {"JVMFlag::_name"},
    [JVM_FLAG_ADDRESS] = {"JVMFlag::_addr"},
    [JVM_SIZE_OF_FLAG] = {"JVMFlag"},
};

/** One of the three tables. Further exports give the offsets of its columns. */
struct table {
    const struct runtime_process *process;
    const char *name;
    uint64_t first_row, stride;
    bool has_failed; /* a read did, which may be for the moment only */
};

struct field_types {
    char names[JVM_NAME_COUNT][MAX_NAME_BYTES];
};

static uint64_t table_read(struct table *table, uint64_t address, size_t size)
{
    uint64_t number = 0;
    table->has_failed |= !process_memory_read(table->process->memory, address, &number, size);
    return number;
}

static uint64_t read_export(struct table *table, const char *infix, const char *suffix)
{
    char name[MAX_NAME_BYTES];
    snprintf(name, sizeof name, "gHotSpotVM%s%s%s", table->name, infix, suffix);
    const struct runtime_process *process = table->process;
    uint64_t address = image_find_export(binary_image(process->binary), name);
    return address ? table_read(table, address + process->load_bias, 8) : 0;
}

static struct table table_open(const struct runtime_process *process, const char *name)
{
    struct table table = {.process = process, .name = name};
    table.first_row = read_export(&table, "s", "");
    table.stride = read_export(&table, "Entry", "ArrayStride");
    return table;
}

/* Where the first row has that column. */
static uint64_t table_column(struct table *table, const char *column)
{
    return table->first_row + read_export(table, "Entry", column);
}

static uint64_t table_number(struct table *table, uint64_t column, size_t row, size_t size)
{
    return table_read(table, column + row * table->stride, size);
}

/* False at the end of the table. A text that is absent or too long is empty. */
static bool table_text(struct table *table, uint64_t column, size_t row, char out[MAX_NAME_BYTES])
{
    uint64_t text = row < MAX_ROWS ? table_number(table, column, row, 8) : 0;
    if (text)
        table_read(table, text, 1);
    if (!process_memory_string(table->process->memory, text, out, MAX_NAME_BYTES))
        *out = 0;
    return text;
}

/* JVM_NAME_COUNT if it is not needed. */
static enum jvm_name name_spelled(const char *text)
{
    enum jvm_name name = 0;
    while (name < JVM_NAME_COUNT && strcmp(spellings[name][0], text) != 0 &&
           (!spellings[name][1] || strcmp(spellings[name][1], text) != 0))
        name++;
    return name;
}

static bool read_fields(const struct runtime_process *process, struct jvm_layout *layout,
                        struct field_types *types)
{
    struct table table = table_open(process, "Struct");
    uint64_t owners = table_column(&table, "TypeNameOffset");
    uint64_t fields = table_column(&table, "FieldNameOffset");
    char owner[MAX_NAME_BYTES], field[MAX_NAME_BYTES], both[2 * MAX_NAME_BYTES + 2];
    for (size_t row = 0; table_text(&table, owners, row, owner); row++) {
        table_text(&table, fields, row, field);
        snprintf(both, sizeof both, "%s::%s", owner, field);
        enum jvm_name name = name_spelled(both);
        if (name == JVM_NAME_COUNT)
            continue;
        bool is_static = table_number(&table, table_column(&table, "IsStaticOffset"), row, 4);
        uint64_t values = table_column(&table, is_static ? "AddressOffset" : "OffsetOffset");
        /* The table of types leaves out most pointers. */
        layout->entries[name] = (struct jvm_entry){
            .value = table_number(&table, values, row, 8), .size = 8, .is_present = true};
        table_text(&table, table_column(&table, "TypeStringOffset"), row, types->names[name]);
    }
    return !table.has_failed;
}

static bool read_types(const struct runtime_process *process, struct jvm_layout *layout,
                       const struct field_types *types)
{
    struct table table = table_open(process, "Type");
    uint64_t names = table_column(&table, "TypeNameOffset");
    uint64_t sizes = table_column(&table, "SizeOffset");
    uint64_t unsigned_flags = table_column(&table, "IsUnsignedOffset");
    char type[MAX_NAME_BYTES];
    for (size_t row = 0; table_text(&table, names, row, type); row++) {
        uint64_t size = table_number(&table, sizes, row, 8);
        enum jvm_name name = name_spelled(type);
        if (name != JVM_NAME_COUNT)
            layout->entries[name] = (struct jvm_entry){.value = size, .is_present = true};
        for (name = 0; name < JVM_NAME_COUNT && *type && size && size < 8; name++) {
            if (strcmp(types->names[name], type) != 0)
                continue;
            layout->entries[name].size = size;
            layout->entries[name].is_signed = !table_number(&table, unsigned_flags, row, 4);
        }
    }
    return !table.has_failed;
}

static bool read_constants(const struct runtime_process *process, struct jvm_layout *layout)
{
    struct table table = table_open(process, "IntConstant");
    uint64_t names = table_column(&table, "NameOffset");
    uint64_t values = table_column(&table, "ValueOffset");
    char constant[MAX_NAME_BYTES];
    for (size_t row = 0; table_text(&table, names, row, constant); row++) {
        enum jvm_name name = name_spelled(constant);
        if (name != JVM_NAME_COUNT)
            layout->entries[name] = (struct jvm_entry){
                .value = table_number(&table, values, row, 4), .is_present = true};
    }
    return !table.has_failed;
}

/* Of the places where versions keep one thing, a VM must have one in full. */
static enum jvm_name find_missing(const struct jvm_layout *layout)
{
    enum jvm_name needed[JVM_NAME_COUNT];
    size_t count = 0;
    for (enum jvm_name name = 0; name < JVM_FIRST_OPTIONAL; name++)
        needed[count++] = name;
    if (!jvm_has(layout, JVM_CLASS_SOURCE_INDEX))
        needed[count++] = JVM_POOL_SOURCE_INDEX;
    bool has_immutable_data = jvm_has(layout, JVM_NMETHOD_IMMUTABLE_DATA);
    needed[count++] = has_immutable_data ? JVM_NMETHOD_IMMUTABLE_SIZE : JVM_NMETHOD_DEPENDENCIES;
    bool has_mutable_data = jvm_has(layout, JVM_BLOB_MUTABLE_DATA);
    needed[count++] = has_mutable_data ? JVM_BLOB_MUTABLE_SIZE : JVM_NMETHOD_METADATA;
    if (has_mutable_data)
        needed[count++] = JVM_BLOB_RELOCATION_SIZE;
    for (size_t i = 0; i < count; i++)
        if (!jvm_has(layout, needed[i]))
            return needed[i];
    return JVM_NAME_COUNT;
}

bool jvm_layout_read(const struct runtime_process *process, struct jvm_layout *out,
                     struct error **refusal)
{
    OWNED_MEMORY struct field_types *types = NEW(struct field_types);
    *out = (struct jvm_layout){.memory = process->memory};
    if (!read_fields(process, out, types) || !read_types(process, out, types) ||
        !read_constants(process, out))
        return false;
    /* The library's constructors fill the tables, and the VM sets its version after them. */
    out->version = jvm_read(out, 0, JVM_VERSION);
    if (!out->version)
        return false;
    enum jvm_name missing = find_missing(out);
    /* Java 8 and older, which have one code heap, number their HotSpot otherwise. */
    if (!jvm_has(out, JVM_CODE_HEAPS))
        *refusal = error_new("its HotSpot is older than Java 9, and Sonde knows %d to %d",
                             OLDEST_VERSION, NEWEST_VERSION);
    else if (out->version < OLDEST_VERSION || out->version > NEWEST_VERSION)
        *refusal = error_new("its HotSpot is version %u, and Sonde knows %d to %d", out->version,
                             OLDEST_VERSION, NEWEST_VERSION);
    else if (missing != JVM_NAME_COUNT)
        *refusal = error_new("its build of HotSpot %u does not describe %s", out->version,
                             spellings[missing][0]);
    return !*refusal && jvm_read(out, 0, JVM_CALL_STUB_RETURN);
}

uint64_t jvm_read(const struct jvm_layout *layout, uint64_t object, enum jvm_name field)
{
    const struct jvm_entry *entry = &layout->entries[field];
    uint64_t number = process_memory_number(layout->memory, object + entry->value, entry->size);
    uint64_t sign = entry->is_signed ? UINT64_C(1) << (8 * entry->size - 1) : 0;
    return (number ^ sign) - sign;
}

uint64_t jvm_read_position(const struct jvm_layout *layout, uint64_t object, enum jvm_name field)
{
    return jvm_read(layout, object, field) + (layout->entries[field].size == 8 ? 0 : object);
}

bool jvm_flag_is_on(const struct jvm_layout *layout, const char *name)
{
    uint64_t flag = jvm_read(layout, 0, JVM_FLAGS), count = jvm_read(layout, 0, JVM_FLAG_COUNT);
    for (size_t i = 0; i < MIN(count, MAX_ROWS); i++, flag += jvm_value(layout, JVM_SIZE_OF_FLAG)) {
        char text[MAX_NAME_BYTES];
        if (process_memory_string(layout->memory, jvm_read(layout, flag, JVM_FLAG_NAME), text,
                                  sizeof text) &&
            strcmp(text, name) == 0)
            return process_memory_number(layout->memory, jvm_read(layout, flag, JVM_FLAG_ADDRESS),
                                         1);
    }
    return false;
}

uint32_t jvm_take_number(const struct jvm_layout *layout, struct cursor *cursor)
{
    enum { MAX_BYTES = 5, FIRST_THAT_CONTINUES = 192, BITS_A_BYTE = 6 };
    uint32_t excluded = layout->version >= FIRST_WITHOUT_ZERO_BYTES, sum = 0;
    for (unsigned i = 0; i < MAX_BYTES; i++) {
        uint32_t byte = cursor_u8(cursor);
        sum += (byte - excluded) << (BITS_A_BYTE * i);
        if (byte < FIRST_THAT_CONTINUES)
            break;
    }
    return sum;
}
