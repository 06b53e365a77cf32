/* A library whose one function, LEAF, runs wherever it is mapped, without a loader. */
void LEAF(long count);

void LEAF(long count)
{
    for (volatile long i = 0; i < count; i++)
        continue;
}
