// Time in inlined code of three depths, in the C library, and in two overloads.
#include <cstdlib>
#include <ctime>
#include <vector>

#define INLINE static inline __attribute__((always_inline))

volatile unsigned sink;

INLINE void inner(int count)
{
    // clang-format off
    for (int i = 0; i < count; i++) sink = sink * 3 + i; // the inner line
    // clang-format on
}

INLINE void middle(int count)
{
    inner(count); // the middle line
    sink = 1;
}

__attribute__((noinline)) void outer(int count)
{
    middle(count); // the outer line
    sink = 2;
}

__attribute__((noinline)) void outer(const std::vector<int> &counts)
{
    for (int i = 0; i < counts[0]; i++)
        sink = sink * 5 + i;
}

static int compare(const void *a, const void *b)
{
    return *static_cast<const int *>(a) - *static_cast<const int *>(b);
}

__attribute__((noinline)) void order(std::vector<int> &numbers)
{
    for (int &number : numbers)
        number = rand();
    qsort(numbers.data(), numbers.size(), sizeof(int), compare);
    sink = 3;
}

// Each part gets a tenth of a second of CPU time, however fast the machine is.
#define REPEAT(call)                                                                               \
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)                              \
    call

int main()
{
    std::vector<int> numbers(4000), counts{300000};
    REPEAT(outer(counts[0]));
    REPEAT(outer(counts));
    REPEAT(order(numbers));
}
