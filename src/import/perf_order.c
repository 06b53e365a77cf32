#include "import/perf_order.h"

#include "base/sort.h"

static void sort(struct perf_order *order)
{
    sort_by_leading_key(order->waiting.items, order->waiting.count, sizeof(struct stored_record));
}

static void deliver_oldest(struct perf_order *order, size_t count)
{
    struct stored_record *all = order->waiting.items;
    for (size_t i = 0; i < count; i++) {
        order->bytes -= all[i].size;
        order->copied_bytes -= stored_record_copied_bytes(&all[i]);
        order->deliver(order->context, &all[i]);
    }
    order->waiting.count -= count;
    if (count)
        memmove(all, all + count, order->waiting.count * sizeof *all);
}

void perf_order_push(struct perf_order *order, const struct stored_record *record)
{
    vector_push(&order->waiting, *record);
    order->newest_ns = MAX(order->newest_ns, record->time_ns);
    order->bytes += record->size;
    order->copied_bytes += stored_record_copied_bytes(record);
    /* simpleperf and old perf end no rounds. */
    if (order->waiting.count >= WINDOW_RECORDS || order->copied_bytes >= WINDOW_COPIED_BYTES) {
        sort(order);
        deliver_oldest(order, (order->waiting.count + 1) / 2);
    }
}

void perf_order_finish_round(struct perf_order *order)
{
    sort(order);
    deliver_oldest(order, vector_rank(&order->waiting, time_ns, order->newest_of_last_round_ns));
    order->newest_of_last_round_ns = order->newest_ns;
}

void perf_order_finish(struct perf_order *order)
{
    sort(order);
    deliver_oldest(order, order->waiting.count);
    vector_free(&order->waiting);
}
