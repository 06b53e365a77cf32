/* Stack copies that stay in a ring. */
#include "unit.h"

#include "perf/lease.h"

struct fake_ring {
    uint8_t bytes[64];
    uint64_t tail;
    struct lender lender;
};

/* A record of 8 bytes, each of which is its position. */
static struct lease *lend_at(struct fake_ring *ring, uint8_t position)
{
    ring->lender.tail = &ring->tail;
    memset(ring->bytes + position, position, 8);
    lender_advance(&ring->lender, position);
    struct lease *lease = lender_lend(&ring->lender, (struct span){ring->bytes + position, 8});
    lender_advance(&ring->lender, position + 8);
    return lease;
}

TEST(the_kernel_gets_space_back_up_to_the_oldest_lease)
{
    struct fake_ring ring = {0};
    struct lease *first = lend_at(&ring, 8), *second = lend_at(&ring, 24);
    struct lease *third = lend_at(&ring, 40);
    assert_ptr_equal(lease_bytes(second).bytes, ring.bytes + 24);
    lease_return(second);
    assert_int_equal(ring.tail, 8);
    lease_return(first);
    assert_int_equal(ring.tail, 40);
    lease_return(third);
    assert_int_equal(ring.tail, 48);
    assert_false(lender_recall(&ring.lender));
}

TEST(a_recall_frees_the_ring_and_tells_a_reader_to_read_again)
{
    struct fake_ring ring = {0};
    struct lease *lease = lend_at(&ring, 16);
    struct span being_read = lease_bytes(lease);
    assert_false(lease_has_moved(lease, being_read));

    assert_true(lender_recall(&ring.lender));
    assert_int_equal(ring.tail, 24);
    memset(ring.bytes, 0xff, sizeof ring.bytes);
    assert_true(lease_has_moved(lease, being_read));
    assert_int_equal(lease_bytes(lease).bytes[7], 16);

    struct lease *later = lend_at(&ring, 32);
    lease_return(lease);
    assert_int_equal(ring.tail, 32);
    lease_return(later);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernel_gets_space_back_up_to_the_oldest_lease),
        cmocka_unit_test(a_recall_frees_the_ring_and_tells_a_reader_to_read_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
