/* The prologues and epilogues of V8 and HotSpot, at each of their instructions. */
#include "unit.h"
#include "unwind/arch/frame_state.h"

enum { START = 0x10000 };

struct x86_step {
    const char *bytes;
    size_t size;
    enum frame_state state;
    int64_t return_offset;
};

#define STEP(code, wanted, offset)                                                                 \
    {                                                                                              \
        .bytes = (code), .size = sizeof(code) - 1, .state = (wanted), .return_offset = (offset)    \
    }

static void check_x86(const struct x86_step *steps, size_t count)
{
    uint8_t bytes[128];
    struct stack_copy code = {.start = START, .bytes.bytes = bytes};
    for (size_t i = 0; i < count; code.bytes.size += steps[i++].size)
        memcpy(bytes + code.bytes.size, steps[i].bytes, steps[i].size);
    for (size_t i = 0, at = START; i < count; at += steps[i++].size) {
        struct x86_frame frame = x86_64_frame_state(&code, at);
        if (frame.state != steps[i].state || frame.return_offset != steps[i].return_offset)
            fail_msg("step %zu: state %d at %d", i, frame.state, (int)frame.return_offset);
    }
}

TEST(v8_drops_its_arguments_after_the_frame)
{
    static const struct x86_step steps[] = {
        STEP("\x55", FRAME_ABSENT, 0),             /* push %rbp */
        STEP("\x48\x89\xe5", FRAME_ABSENT, 8),     /* mov %rsp,%rbp */
        STEP("\x56", FRAME_BUILT, 0),              /* push %rsi */
        STEP("\x48\x8b\xe5", FRAME_BUILT, 0),      /* mov %rbp,%rsp */
        STEP("\x5d", FRAME_ABSENT, 8),             /* pop %rbp */
        STEP("\x7f\x03", FRAME_ABSENT, 0),         /* jg */
        STEP("\xc2\x10\x00", FRAME_ABSENT, 0),     /* ret $16 */
        STEP("\x41\x5a", FRAME_MOVING, 0),         /* pop %r10 */
        STEP("\x48\x8d\x24\xcc", FRAME_MOVING, 0), /* lea (%rsp,%rcx,8),%rsp */
        STEP("\x41\x52", FRAME_MOVING, 0),         /* push %r10 */
        STEP("\xc3", FRAME_ABSENT, 0)};
    check_x86(steps, ARRAY_COUNT(steps));
}

TEST(hotspot_builds_a_small_frame_without_a_push)
{
    static const struct x86_step steps[] = {
        STEP("\x48\x83\xec\x18", FRAME_ABSENT, 0),      /* sub $24,%rsp */
        STEP("\x48\x89\x6c\x24\x10", FRAME_ABSENT, 24), /* mov %rbp,16(%rsp) */
        STEP("\x48\x8b\xec", FRAME_ABSENT, 24),         /* mov %rsp,%rbp */
        STEP("\x48\x83\xc5\x10", FRAME_BUILT, 0),       /* add $16,%rbp */
        STEP("\xff\xd0", FRAME_LIKELY, 0),              /* call *%rax */
        STEP("\x48\x83\xc4\x10", FRAME_ABSENT, 24),     /* add $16,%rsp */
        STEP("\x5d", FRAME_ABSENT, 8),                  /* pop %rbp */
        STEP("\xc3", FRAME_ABSENT, 0)};
    check_x86(steps, ARRAY_COUNT(steps));
}

TEST(aarch64_returns_by_the_link_register_outside_its_frame)
{
    static const struct {
        uint32_t word;
        enum frame_state state;
    } steps[] = {{.word = 0xd10083ff, .state = FRAME_ABSENT},   /* sub sp, sp, #32 */
                 {.word = 0xa9017bfd, .state = FRAME_ABSENT},   /* stp x29, x30, [sp, #16] */
                 {.word = 0x910043fd, .state = FRAME_ABSENT},   /* add x29, sp, #16 */
                 {.word = 0xb4000040, .state = FRAME_BUILT},    /* cbz x0, past the call */
                 {.word = 0xd63f0020, .state = FRAME_LIKELY},   /* blr x1 */
                 {.word = 0xa9417bfd, .state = FRAME_BUILT},    /* ldp x29, x30, [sp, #16] */
                 {.word = 0x910083ff, .state = FRAME_ABSENT},   /* add sp, sp, #32 */
                 {.word = 0xd65f03c0, .state = FRAME_ABSENT},   /* ret */
                 {.word = 0xd61f0040, .state = FRAME_UNKNOWN}}; /* br x2 */
    uint32_t words[ARRAY_COUNT(steps)];
    for (size_t i = 0; i < ARRAY_COUNT(steps); i++)
        words[i] = steps[i].word;
    struct stack_copy code = {.start = START,
                              .bytes = {.bytes = (const uint8_t *)words, .size = sizeof words}};
    for (size_t i = 0; i < ARRAY_COUNT(steps); i++)
        assert_int_equal(aarch64_frame_state(&code, START + 4 * i), steps[i].state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(v8_drops_its_arguments_after_the_frame),
        cmocka_unit_test(hotspot_builds_a_small_frame_without_a_push),
        cmocka_unit_test(aarch64_returns_by_the_link_register_outside_its_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
