#include "perf/record.h"

/* Newer than some systems' headers. */
enum { RECORD_TYPE_LAST_KNOWN = 22, BRANCH_COUNTERS = 1 << 19, MISC_DROPPED_BY_FILTER = 1 << 15 };
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

#define TRAILER_FIELDS                                                                             \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static size_t words_of(uint64_t fields)
{
    return 8 * __builtin_popcountll(fields);
}

uint64_t record_event_id(const struct perf_event_attr *attr, struct span raw)
{
    uint64_t type = attr->sample_type, offset;
    struct cursor header = cursor_over(raw);
    bool is_sample = cursor_u32(&header) == PERF_RECORD_SAMPLE;
    if (!(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)) || (!is_sample && !attr->sample_id_all))
        return 0;
    if (type & PERF_SAMPLE_IDENTIFIER)
        offset = is_sample ? 8 : raw.size - 8;
    else if (is_sample)
        offset = 8 + words_of(type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                      PERF_SAMPLE_ADDR));
    else
        offset = raw.size - 8 - words_of(type & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
    struct cursor id = cursor_over(span_from(raw, offset));
    return cursor_u64(&id);
}

static uint64_t field(struct cursor *body, uint64_t is_present, uint64_t otherwise)
{
    return is_present ? cursor_u64(body) : otherwise;
}

/* Samples and the trailers of other records have these in one order. */
static void parse_identity(uint64_t type, struct cursor *body, struct record *out)
{
    if (type & PERF_SAMPLE_TID) {
        out->pid = (int32_t)cursor_u32(body);
        out->tid = (int32_t)cursor_u32(body);
    }
    out->time_ns = field(body, type & PERF_SAMPLE_TIME, 0);
    field(body, type & PERF_SAMPLE_ADDR, 0);
    out->id = field(body, type & PERF_SAMPLE_ID, out->id);
    field(body, type & PERF_SAMPLE_STREAM_ID, 0);
    out->cpu = (int32_t)field(body, type & PERF_SAMPLE_CPU, -1);
}

static struct span take_counters(uint64_t format, struct cursor *body)
{
    struct cursor ahead = *body;
    uint64_t count = field(&ahead, format & PERF_FORMAT_GROUP, 1);
    cursor_take(&ahead, words_of(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
                                           PERF_FORMAT_TOTAL_TIME_RUNNING)));
    cursor_take_array(&ahead, count, 8 + words_of(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
    return cursor_take(body, ahead.failed ? UINT64_MAX : body->left - ahead.left);
}

/* Between two entries of a filtered stack, or of a call stack, the code did not run straight. */
static void parse_branches(const struct perf_event_attr *attr, struct cursor *body,
                           struct record *out)
{
    uint64_t count = cursor_u64(body), type = attr->branch_sample_type;
    field(body, type & PERF_SAMPLE_BRANCH_HW_INDEX, 0);
    struct span entries = cursor_take_array(body, count, sizeof(struct perf_branch_entry));
    if (type & BRANCH_COUNTERS)
        cursor_take_array(body, count, 8);
    if ((type & PERF_SAMPLE_BRANCH_ANY) && !(type & PERF_SAMPLE_BRANCH_CALL_STACK))
        out->parts[PART_BRANCHES] = entries;
}

static void parse_user_state(const struct perf_event_attr *attr, struct cursor *body,
                             struct record *out)
{
    uint64_t abi =
        field(body, attr->sample_type & PERF_SAMPLE_REGS_USER, PERF_SAMPLE_REGS_ABI_NONE);
    if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
        out->sample.is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
        out->sample.register_mask = attr->sample_regs_user;
        out->parts[PART_REGISTERS] = cursor_take(body, words_of(attr->sample_regs_user));
    }
    uint64_t size = field(body, attr->sample_type & PERF_SAMPLE_STACK_USER, 0);
    struct span copy = cursor_take(body, size);
    uint64_t valid = field(body, size, 0);
    out->parts[PART_STACK] = span_slice(copy, 0, MIN(valid, size));
    out->sample.copy_size = copy.size;
}

/* A kernel that cannot fault in the user stack ends the chain with a marker and a cookie. */
static void parse_chain(struct cursor *body, struct record *out)
{
    struct span chain = cursor_take_array(body, cursor_u64(body), 8);
    struct cursor tail = cursor_over(span_from(chain, (uint64_t)chain.size - 16));
    if (cursor_u64(&tail) == CONTEXT_USER_DEFERRED) {
        out->sample.cookie = cursor_u64(&tail);
        chain.size -= 16;
    }
    out->parts[PART_CHAIN] = chain;
}

static void parse_sample(const struct perf_event_attr *attr, struct cursor *body,
                         struct record *out)
{
    uint64_t type = attr->sample_type;
    out->kind = RECORD_SAMPLE;
    out->id = field(body, type & PERF_SAMPLE_IDENTIFIER, 0);
    out->sample.ip = field(body, type & PERF_SAMPLE_IP, 0);
    parse_identity(type, body, out);
    out->sample.period =
        field(body, type & PERF_SAMPLE_PERIOD, attr->freq ? 1 : attr->sample_period);
    if (type & PERF_SAMPLE_READ)
        out->parts[PART_COUNTERS] = take_counters(attr->read_format, body);
    if (type & PERF_SAMPLE_CALLCHAIN)
        parse_chain(body, out);
    if (type & PERF_SAMPLE_RAW)
        out->parts[PART_RAW] = cursor_take(body, cursor_u32(body));
    if (type & PERF_SAMPLE_BRANCH_STACK)
        parse_branches(attr, body, out);
    parse_user_state(attr, body, out);
    if ((type & PERF_SAMPLE_REGS_USER) && (type & PERF_SAMPLE_STACK_USER))
        out->sample.call_graph = CALL_GRAPH_COPY;
    else if ((type & PERF_SAMPLE_CALLCHAIN) && !attr->exclude_callchain_user)
        out->sample.call_graph = CALL_GRAPH_CHAIN;
}

/*
 * The flag can be left over from another recorder's event: see build_id_probe.h. Tools also set it
 * rightly on events that did not ask, so there the bytes decide: a minor device number has 20 bits,
 * and an inode's generation 32.
 */
static bool holds_build_id(const struct perf_event_attr *attr, uint16_t misc,
                           struct cursor identity)
{
    uint32_t minor = cursor_u64(&identity) >> 32;
    cursor_u64(&identity);
    bool could_be_inode = minor < 1 << 20 && cursor_u64(&identity) <= UINT32_MAX;
    return (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) && (attr->build_id || !could_be_inode);
}

static void parse_map(const struct perf_event_attr *attr, const struct perf_event_header *header,
                      struct cursor *body, struct record *out)
{
    out->pid = (int32_t)cursor_u32(body);
    out->tid = (int32_t)cursor_u32(body);
    out->map.start = cursor_u64(body);
    out->map.size = cursor_u64(body);
    out->map.file_offset = cursor_u64(body);
    bool is_code = !(header->misc & PERF_RECORD_MISC_MMAP_DATA);
    if (header->type == PERF_RECORD_MMAP2) {
        struct cursor identity = cursor_over(cursor_take(body, 24));
        if (holds_build_id(attr, header->misc, identity)) {
            uint8_t size = (uint8_t)cursor_u32(&identity);
            out->map.build_id = build_id_from(cursor_take(&identity, size));
        } else {
            cursor_u64(&identity);
            out->map.inode = cursor_u64(&identity);
            out->map.generation = cursor_u32(&identity);
        }
        out->map.protection = (uint32_t)cursor_u64(body);
    }
    out->kind = is_code ? RECORD_MAP : RECORD_IGNORED;
    out->parts[PART_TEXT] = cursor_take(body, body->left);
}

static void parse_ksymbol(struct cursor *body, struct record *out)
{
    out->kind = RECORD_KSYMBOL;
    out->ksymbol.start = cursor_u64(body);
    out->ksymbol.size = cursor_u32(body);
    out->ksymbol.is_bpf = cursor_u16(body) == PERF_RECORD_KSYMBOL_TYPE_BPF;
    out->ksymbol.is_removed = cursor_u16(body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    out->parts[PART_TEXT] = cursor_take(body, body->left);
}

static void parse_task(const struct perf_event_header *header, struct cursor *body,
                       struct record *out)
{
    out->kind = header->type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_EXIT;
    out->pid = (int32_t)cursor_u32(body);
    out->fork.parent_pid = (int32_t)cursor_u32(body);
    out->tid = (int32_t)cursor_u32(body);
    out->fork.parent_tid = (int32_t)cursor_u32(body);
    out->fork.is_existing = header->misc & PERF_RECORD_MISC_FORK_EXEC;
}

static void parse_other(const struct perf_event_attr *attr, const struct perf_event_header *header,
                        struct cursor *body, struct record *out)
{
    switch (header->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        parse_map(attr, header, body, out);
        break;
    case PERF_RECORD_KSYMBOL:
        parse_ksymbol(body, out);
        break;
    case PERF_RECORD_COMM:
        out->kind = RECORD_COMM;
        out->pid = (int32_t)cursor_u32(body);
        out->tid = (int32_t)cursor_u32(body);
        out->comm.is_exec = header->misc & PERF_RECORD_MISC_COMM_EXEC;
        out->parts[PART_TEXT] = cursor_take(body, body->left);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        parse_task(header, body, out);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        out->kind = RECORD_SWITCH;
        out->context_switch.is_out = header->misc & PERF_RECORD_MISC_SWITCH_OUT;
        out->context_switch.is_preempted = header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        break;
    case PERF_RECORD_LOST:
        out->kind = RECORD_LOST;
        out->id = cursor_u64(body);
        out->lost.count = cursor_u64(body);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        out->kind =
            header->misc & MISC_DROPPED_BY_FILTER ? RECORD_IGNORED : RECORD_LOST_IN_HARDWARE;
        out->lost.count = cursor_u64(body);
        break;
    case PERF_RECORD_THROTTLE:
        out->kind = RECORD_THROTTLE;
        out->lost.count = 1;
        break;
    case RECORD_TYPE_DEFERRED_CHAIN:
        out->sample.cookie = cursor_u64(body);
        out->parts[PART_CHAIN] = cursor_take_array(body, cursor_u64(body), 8);
        break;
    default:
        out->kind = header->type && header->type <= RECORD_TYPE_LAST_KNOWN ? RECORD_IGNORED
                                                                           : RECORD_UNKNOWN;
    }
}

bool record_parse(const struct perf_event_attr *attr, struct span raw, struct record *out)
{
    struct cursor body = cursor_over(raw);
    struct perf_event_header header = {0};
    header.type = cursor_u32(&body);
    header.misc = cursor_u16(&body);
    cursor_u16(&body);
    int mode = header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    memset(out, 0, sizeof *out);
    out->pid = out->tid = out->cpu = -1;
    out->in_kernel = mode == PERF_RECORD_MISC_KERNEL || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
                     mode == PERF_RECORD_MISC_HYPERVISOR;
    out->in_guest = mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
    if (header.type == PERF_RECORD_SAMPLE) {
        parse_sample(attr, &body, out);
        return !body.failed;
    }

    /* Text is left to run on into the trailer, as tools that make up records may omit that. */
    uint64_t type = attr->sample_id_all ? attr->sample_type & TRAILER_FIELDS : 0;
    if (words_of(type) <= body.left) {
        struct cursor trailer = cursor_over(span_from(raw, raw.size - words_of(type)));
        parse_identity(type, &trailer, out);
        out->id = field(&trailer, type & PERF_SAMPLE_IDENTIFIER, out->id);
    }
    parse_other(attr, &header, &body, out);
    return !body.failed;
}

struct record_chain record_split_chain(const struct record *sample)
{
    struct record_chain chain = {0};
    struct span *part = sample->in_kernel ? &chain.kernel : &chain.user;
    for (struct cursor cursor = cursor_over(sample->parts[PART_CHAIN]); cursor.left;) {
        const uint8_t *at = cursor.at;
        uint64_t address = cursor_u64(&cursor);
        if (address >= PERF_CONTEXT_MAX) {
            part = address == PERF_CONTEXT_USER     ? &chain.user
                   : address == PERF_CONTEXT_KERNEL ? &chain.kernel
                                                    : NULL;
        } else if (part && (!part->size || part->bytes + part->size == at)) {
            part->size += 8;
            part->bytes = cursor.at - part->size;
        }
    }
    return chain;
}

bool record_lacks_user_stack(const struct record *sample)
{
    return sample->in_kernel &&
           (sample->sample.call_graph == CALL_GRAPH_COPY
                ? !sample->parts[PART_STACK].size || sample->sample.was_copy_empty
                : record_split_chain(sample).user.size <= 8);
}
